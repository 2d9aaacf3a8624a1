target_sources(ffk_objects PRIVATE error.c formats.c)
