target_sources(ffk_objects PRIVATE
  cache.c cold.c entry.c file.c probe.c search.c subject.c table.c trial.c tune.c)
