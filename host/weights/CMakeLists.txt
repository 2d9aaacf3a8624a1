target_sources(ffk_objects PRIVATE
  bank.c blueprint.c copy_layout.c footprint.c group_order.c pack.c weight_copy.c)
