target_sources(ffk_objects PRIVATE
  bank.c blueprint.c copy_layout.c footprint.c group_order.c pack.c scale_range.c weight_copy.c)
