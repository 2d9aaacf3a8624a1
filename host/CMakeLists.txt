target_sources(ffk_objects PRIVATE
  args.c bank.c blueprint.c buffer.c context.c error.c event.c footprint.c gemv.c graph.c memory.c
  moe.c op.c overlap.c route.c run.c schedule.c sized.c staging.c standalone.c stream.c trace.c
  types.c version.c view.c weight_copy.c plan/gemv.c)
