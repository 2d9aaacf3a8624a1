target_sources(ffk_objects PRIVATE
  bank.c blueprint.c footprint.c pack.c weight_copy.c)
