target_sources(ffk_objects PRIVATE build.c choose.c describe.c products.c streaming.c)
