target_sources(ffk_objects PRIVATE
  args.c context.c extras.c gemv.c moe.c op.c overlap.c route.c run.c sized.c standalone.c trace.c
  version.c view.c)
