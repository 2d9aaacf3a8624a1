target_sources(ffk_objects PRIVATE
  buffer.c event.c graph.c memory.c schedule.c staging.c stream.c)
