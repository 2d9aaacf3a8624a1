target_sources(ffk_objects PRIVATE
  blueprint.c buffer.c context.c error.c event.c gemv.c graph.c memory.c op.c overlap.c run.c
  sized.c standalone.c stream.c trace.c types.c version.c view.c weight_copy.c plan/gemv.c)
