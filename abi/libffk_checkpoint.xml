<abi-corpus version="2.1" soname="libffk_checkpoint.so.1">
 <elf-function-symbols>
  <elf-symbol name="ffk_checkpoint_close" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_find_tensor" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_get_info" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_get_layer_desc" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_get_layer_info" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_get_metadata" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_get_number" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_get_tensor" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_get_text" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_get_view" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_get_weights" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_has_layer" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_load_layer" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_open" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_open_file" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_open_memory" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_query_layer" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_checkpoint_release_layer_desc" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_family_find" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_family_get" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_writer_add_tensor" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_writer_create" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_writer_create_gguf" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_writer_destroy" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_writer_finish" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_writer_pause" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_writer_set_float" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_writer_set_metadata" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_writer_set_uint32" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_writer_write" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
 </elf-function-symbols>
 <abi-instr address-size="64" path="api">
  <array-type-def dimensions="1" type-id="80f4b756" size-in-bits="192" id="31dfc183">
   <subrange length="3" type-id="f0981eeb" id="56f209d2" />
  </array-type-def>
  <class-decl name="ffk_checkpoint" is-struct="yes" visibility="default" id="1fd2aded" is-declaration-only="yes">
      </class-decl>
  <class-decl name="ffk_checkpoint_info" size-in-bits="704" is-struct="yes" visibility="default" id="d81ab3e6">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="format" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="architecture" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="config" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="quantization" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="layers" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="files" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="tensors" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="512">
    <var-decl name="metadata" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="576">
    <var-decl name="tensor_bytes" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="640">
    <var-decl name="config_source" type-id="80f4b756" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_context" is-struct="yes" visibility="default" is-declaration-only="yes" id="2f6f3f86" />
  <class-decl name="ffk_family_info" size-in-bits="768" is-struct="yes" visibility="default" id="4fe87e64">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="model_type" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="gguf_architecture" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="activation" type-id="a5094b22" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="224">
    <var-decl name="traits" type-id="8f92235e" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="norm" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="obstacle" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="routing_obstacle" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="expert_block" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="512">
    <var-decl name="expert_modules" type-id="31dfc183" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="704">
    <var-decl name="defaults" type-id="80f4b756" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_ffn_desc" size-in-bits="320" is-struct="yes" visibility="default" id="c0ec9c1d">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="gate" type-id="02cc1c23" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="up" type-id="02cc1c23" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="down" type-id="02cc1c23" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="options" type-id="b567d45e" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_layer_desc" size-in-bits="192" is-struct="yes" visibility="default" id="6301fc78">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="ffn" type-id="0d70ccd6" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="moe" type-id="1dfc28cb" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_layer_info" size-in-bits="1472" is-struct="yes" visibility="default" id="199fc76d">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="experts" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="96">
    <var-decl name="top_k" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="inputs" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="intermediate" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="outputs" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="shared_intermediate" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="held_experts" type-id="3f2382e8" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="576">
    <var-decl name="held_intermediate" type-id="3f2382e8" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="768">
    <var-decl name="slice_multiple" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="832">
    <var-decl name="weight_bytes" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="896">
    <var-decl name="gate_type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="928">
    <var-decl name="up_type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="960">
    <var-decl name="down_type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="1024">
    <var-decl name="gate_name" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="1088">
    <var-decl name="up_name" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="1152">
    <var-decl name="down_name" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="1216">
    <var-decl name="norm_name" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="1280">
    <var-decl name="router_name" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="1344">
    <var-decl name="activation" type-id="a5094b22" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="1376">
    <var-decl name="activation_assumed" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="1408">
    <var-decl name="quantized_input_type" type-id="4a24a842" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_load_options" size-in-bits="704" is-struct="yes" visibility="default" id="a8b65946">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="part" type-id="87a34df5" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="96">
    <var-decl name="expert" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="experts" type-id="3f2382e8" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="intermediate" type-id="3f2382e8" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="512">
    <var-decl name="activation" type-id="a5094b22" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="544">
    <var-decl name="top_k" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="576">
    <var-decl name="norm" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="584">
    <var-decl name="quantize_activations" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="592">
    <var-decl name="batch_invariant" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="608">
    <var-decl name="storage" type-id="ca2cf657" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="640">
    <var-decl name="copy_type" type-id="4a24a842" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_moe_desc" size-in-bits="704" is-struct="yes" visibility="default" id="d36bbf6a">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="experts" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="96">
    <var-decl name="top_k" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="gate" type-id="02cc1c23" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="up" type-id="02cc1c23" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="down" type-id="02cc1c23" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="options" type-id="b567d45e" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="router" type-id="02cc1c23" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="routing" type-id="d72c614a" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="512">
    <var-decl name="shared" type-id="0d70ccd6" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="576">
    <var-decl name="shared_gate" type-id="02cc1c23" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="640">
    <var-decl name="first_expert" type-id="3ff5601b" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_op" is-struct="yes" visibility="default" is-declaration-only="yes" id="4a8c9d00" />
  <class-decl name="ffk_op_options" size-in-bits="512" is-struct="yes" visibility="default" id="d5e0d69d">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="storage" type-id="ca2cf657" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="96">
    <var-decl name="copy_type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="activation" type-id="a5094b22" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="160">
    <var-decl name="alpha" type-id="a6c45d85" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="limit" type-id="a6c45d85" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="norm" type-id="52017603" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="quantize_input" type-id="73bbbb33" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="quantize_intermediate" type-id="73bbbb33" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="batch_invariant" type-id="c894953d" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_quantization" size-in-bits="256" is-struct="yes" visibility="default" id="74f7c226">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="96">
    <var-decl name="static_scale" type-id="a6c45d85" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="group_size" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="smoothing" type-id="a137de53" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_rms_norm" size-in-bits="192" is-struct="yes" visibility="default" id="bb572446">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="weight" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="epsilon" type-id="a6c45d85" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="160">
    <var-decl name="weight_offset" type-id="a6c45d85" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_routing" size-in-bits="320" is-struct="yes" visibility="default" id="ad998217">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="scoring" type-id="c9275cf3" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="96">
    <var-decl name="renormalize" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="scale" type-id="a6c45d85" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="160">
    <var-decl name="groups" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="top_groups" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="bias" type-id="a137de53" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_scales" size-in-bits="832" is-struct="yes" visibility="default" id="c9bece24">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="data" type-id="eaa32e2f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="rows" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="cols" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="block_rows" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="block_cols" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="row_stride" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="512">
    <var-decl name="col_stride" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="576">
    <var-decl name="row_offset" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="640">
    <var-decl name="col_offset" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="704">
    <var-decl name="expert_stride" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="768">
    <var-decl name="expert_data" type-id="7acd98a2" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_slice" size-in-bits="192" is-struct="yes" visibility="default" id="1412b8bf">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="first" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="count" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="rank" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="160">
    <var-decl name="ranks" type-id="3ff5601b" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_stream" is-struct="yes" visibility="default" is-declaration-only="yes" id="c9bfe53f" />
  <class-decl name="ffk_tensor" size-in-bits="512" is-struct="yes" visibility="default" id="5abfce46">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="name" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="dtype" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="224">
    <var-decl name="rank" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="shape" type-id="505bed1a" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="data" type-id="eaa32e2f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="bytes" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="file" type-id="80f4b756" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_view" size-in-bits="448" is-struct="yes" visibility="default" id="3adec80a">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="data" type-id="eaa32e2f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="memory" type-id="4460f3dd" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="160">
    <var-decl name="type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="rows" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="cols" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="row_stride" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="scales" type-id="ff1f6121" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_weights" size-in-bits="1024" is-struct="yes" visibility="default" id="26f87698">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="data" type-id="eaa32e2f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="memory" type-id="4460f3dd" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="160">
    <var-decl name="type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="rows" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="cols" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="row_stride" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="scales" type-id="ff1f6121" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="bias" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="512">
    <var-decl name="transposed" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="576">
    <var-decl name="expert_stride" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="640">
    <var-decl name="expert_data" type-id="7acd98a2" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="704">
    <var-decl name="layout" type-id="c458b68c" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="768">
    <var-decl name="zero_points" type-id="c72e52ec" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="832">
    <var-decl name="global_scale" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="896">
    <var-decl name="global_scale_divides" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="960">
    <var-decl name="group_index" type-id="a137de53" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_writer" is-struct="yes" visibility="default" id="56097f70" is-declaration-only="yes">
      </class-decl>
  <class-decl name="ffk_zero_points" size-in-bits="512" is-struct="yes" visibility="default" id="b6fbe88d">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="data" type-id="eaa32e2f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="form" type-id="b029c54f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="row_stride" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="col_stride" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="expert_stride" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="expert_data" type-id="7acd98a2" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="row_offset" type-id="9da381c4" visibility="default" />
   </data-member>
  </class-decl>
  <enum-decl name="ffk_activation" id="00a69a76">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_ACTIVATION_DEFAULT" value="0" />
   <enumerator name="FFK_ACTIVATION_IDENTITY" value="1" />
   <enumerator name="FFK_ACTIVATION_SILU" value="2" />
   <enumerator name="FFK_ACTIVATION_GELU_TANH" value="3" />
   <enumerator name="FFK_ACTIVATION_GELU_ERF" value="4" />
   <enumerator name="FFK_ACTIVATION_RELU" value="5" />
   <enumerator name="FFK_ACTIVATION_RELU_SQUARED" value="6" />
   <enumerator name="FFK_ACTIVATION_SWIGLU_CLAMPED" value="7" />
   <enumerator name="FFK_ACTIVATION_SILU_CLAMPED" value="8" />
  </enum-decl>
  <enum-decl name="ffk_layer_part" id="d131ce81">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_PART_ALL" value="0" />
   <enumerator name="FFK_PART_ROUTED_EXPERTS" value="1" />
   <enumerator name="FFK_PART_ONE_EXPERT" value="2" />
   <enumerator name="FFK_PART_SHARED_EXPERT" value="3" />
  </enum-decl>
  <enum-decl name="ffk_layout" id="bb39d708">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_LAYOUT_ROWS" value="0" />
   <enumerator name="FFK_LAYOUT_PACKED" value="1" />
   <enumerator name="FFK_LAYOUT_GPTQ" value="2" />
   <enumerator name="FFK_LAYOUT_AWQ" value="3" />
  </enum-decl>
  <enum-decl name="ffk_memory" id="bb9e5079">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_MEMORY_DEVICE" value="0" />
   <enumerator name="FFK_MEMORY_HOST" value="1" />
   <enumerator name="FFK_MEMORY_PINNED" value="2" />
  </enum-decl>
  <enum-decl name="ffk_scoring" id="5e2a273f">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_SCORING_SOFTMAX" value="0" />
   <enumerator name="FFK_SCORING_SIGMOID" value="1" />
   <enumerator name="FFK_SCORING_SQRT_SOFTPLUS" value="2" />
  </enum-decl>
  <enum-decl name="ffk_status" id="2a77b0c0">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_OK" value="0" />
   <enumerator name="FFK_ERROR_INVALID" value="1" />
   <enumerator name="FFK_ERROR_UNSUPPORTED" value="2" />
   <enumerator name="FFK_ERROR_OUT_OF_MEMORY" value="3" />
   <enumerator name="FFK_ERROR_NO_DEVICE" value="4" />
   <enumerator name="FFK_ERROR_DEVICE" value="5" />
   <enumerator name="FFK_ERROR_IO" value="6" />
   <enumerator name="FFK_ERROR_CORRUPT" value="7" />
   <enumerator name="FFK_ERROR_NOT_FOUND" value="8" />
  </enum-decl>
  <enum-decl name="ffk_storage" id="f51d1f0b">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_STORAGE_COPY" value="0" />
   <enumerator name="FFK_STORAGE_BORROW" value="1" />
   <enumerator name="FFK_STORAGE_BORROW_CONSTANT" value="2" />
  </enum-decl>
  <enum-decl name="ffk_support" id="625769ad">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_SUPPORT_NONE" value="0" />
   <enumerator name="FFK_SUPPORT_GENERIC" value="1" />
   <enumerator name="FFK_SUPPORT_FAST" value="2" />
  </enum-decl>
  <enum-decl name="ffk_type" id="b0a9a91e">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_TYPE_NONE" value="0" />
   <enumerator name="FFK_TYPE_F32" value="1" />
   <enumerator name="FFK_TYPE_F16" value="2" />
   <enumerator name="FFK_TYPE_BF16" value="3" />
   <enumerator name="FFK_TYPE_E4M3" value="4" />
   <enumerator name="FFK_TYPE_I8" value="5" />
   <enumerator name="FFK_TYPE_UE8M0" value="6" />
   <enumerator name="FFK_TYPE_I32" value="7" />
   <enumerator name="FFK_TYPE_Q4_0" value="8" />
   <enumerator name="FFK_TYPE_Q4_1" value="9" />
   <enumerator name="FFK_TYPE_Q5_0" value="10" />
   <enumerator name="FFK_TYPE_Q5_1" value="11" />
   <enumerator name="FFK_TYPE_Q8_0" value="12" />
   <enumerator name="FFK_TYPE_Q4_K" value="13" />
   <enumerator name="FFK_TYPE_Q5_K" value="14" />
   <enumerator name="FFK_TYPE_Q6_K" value="15" />
   <enumerator name="FFK_TYPE_MXFP4" value="16" />
   <enumerator name="FFK_TYPE_I64" value="17" />
   <enumerator name="FFK_TYPE_Q2_K" value="18" />
   <enumerator name="FFK_TYPE_Q3_K" value="19" />
   <enumerator name="FFK_TYPE_IQ4_NL" value="20" />
   <enumerator name="FFK_TYPE_IQ4_XS" value="21" />
   <enumerator name="FFK_TYPE_NVFP4" value="22" />
   <enumerator name="FFK_TYPE_U4" value="23" />
   <enumerator name="FFK_TYPE_U8" value="24" />
   <enumerator name="FFK_TYPE_E2M1" value="25" />
  </enum-decl>
  <enum-decl name="ffk_zero_form" id="27152fa3">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_ZEROS_BYTES" value="0" />
   <enumerator name="FFK_ZEROS_WORDS" value="1" />
   <enumerator name="FFK_ZEROS_GPTQ_V1" value="2" />
   <enumerator name="FFK_ZEROS_AWQ" value="3" />
  </enum-decl>
  <function-decl name="ffk_checkpoint_close" mangled-name="ffk_checkpoint_close" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_close">
   <parameter type-id="29964e0d" />
   <return type-id="48b5725f" />
  </function-decl>
  <function-decl name="ffk_checkpoint_find_tensor" mangled-name="ffk_checkpoint_find_tensor" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_find_tensor">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="80f4b756" />
   <parameter type-id="cb30709c" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_get_info" mangled-name="ffk_checkpoint_get_info" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_get_info">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="fb5aa91c" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_get_layer_desc" mangled-name="ffk_checkpoint_get_layer_desc" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_get_layer_desc">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="9da381c4" />
   <parameter type-id="a9486883" />
   <parameter type-id="76d257c1" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_get_layer_info" mangled-name="ffk_checkpoint_get_layer_info" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_get_layer_info">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="9da381c4" />
   <parameter type-id="a9486883" />
   <parameter type-id="6ef62ebd" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_get_metadata" mangled-name="ffk_checkpoint_get_metadata" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_get_metadata">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="9da381c4" />
   <parameter type-id="7d3cd834" />
   <parameter type-id="7d3cd834" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_get_number" mangled-name="ffk_checkpoint_get_number" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_get_number">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="80f4b756" />
   <parameter type-id="7408d286" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_get_tensor" mangled-name="ffk_checkpoint_get_tensor" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_get_tensor">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="9da381c4" />
   <parameter type-id="cb30709c" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_get_text" mangled-name="ffk_checkpoint_get_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_get_text">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="80f4b756" />
   <parameter type-id="7d3cd834" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_get_view" mangled-name="ffk_checkpoint_get_view" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_get_view">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="80f4b756" />
   <parameter type-id="2a36cfe8" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_get_weights" mangled-name="ffk_checkpoint_get_weights" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_get_weights">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="80f4b756" />
   <parameter type-id="13dceafe" />
   <parameter type-id="839a52f2" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_has_layer" mangled-name="ffk_checkpoint_has_layer" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_has_layer">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="9da381c4" />
   <return type-id="c894953d" />
  </function-decl>
  <function-decl name="ffk_checkpoint_load_layer" mangled-name="ffk_checkpoint_load_layer" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_load_layer">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="fe80c6b7" />
   <parameter type-id="9da381c4" />
   <parameter type-id="a9486883" />
   <parameter type-id="956f63c4" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_open" mangled-name="ffk_checkpoint_open" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_open">
   <parameter type-id="80f4b756" />
   <parameter type-id="9e9d0765" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_open_file" mangled-name="ffk_checkpoint_open_file" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_open_file">
   <parameter type-id="80f4b756" />
   <parameter type-id="9e9d0765" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_open_memory" mangled-name="ffk_checkpoint_open_memory" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_open_memory">
   <parameter type-id="eaa32e2f" />
   <parameter type-id="b59d7dce" />
   <parameter type-id="80f4b756" />
   <parameter type-id="9e9d0765" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_query_layer" mangled-name="ffk_checkpoint_query_layer" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_query_layer">
   <parameter type-id="2ff6a27a" />
   <parameter type-id="cfd3f1e5" />
   <parameter type-id="9da381c4" />
   <parameter type-id="a9486883" />
   <parameter type-id="d3b57948" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_checkpoint_release_layer_desc" mangled-name="ffk_checkpoint_release_layer_desc" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_checkpoint_release_layer_desc">
   <parameter type-id="3f4665f1" />
   <return type-id="48b5725f" />
  </function-decl>
  <function-decl name="ffk_family_find" mangled-name="ffk_family_find" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_family_find">
   <parameter type-id="80f4b756" />
   <parameter type-id="1eaf15b2" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_family_get" mangled-name="ffk_family_get" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_family_get">
   <parameter type-id="3ff5601b" />
   <parameter type-id="1eaf15b2" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_writer_add_tensor" mangled-name="ffk_writer_add_tensor" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_writer_add_tensor">
   <parameter type-id="c5eb7216" />
   <parameter type-id="dbe6bb83" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_writer_create" mangled-name="ffk_writer_create" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_writer_create">
   <parameter type-id="80f4b756" />
   <parameter type-id="cda4d474" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_writer_create_gguf" mangled-name="ffk_writer_create_gguf" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_writer_create_gguf">
   <parameter type-id="80f4b756" />
   <parameter type-id="2ff6a27a" />
   <parameter type-id="cda4d474" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_writer_destroy" mangled-name="ffk_writer_destroy" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_writer_destroy">
   <parameter type-id="c5eb7216" />
   <return type-id="48b5725f" />
  </function-decl>
  <function-decl name="ffk_writer_finish" mangled-name="ffk_writer_finish" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_writer_finish">
   <parameter type-id="c5eb7216" />
   <parameter type-id="63e171df" />
   <parameter type-id="78c01427" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_writer_pause" mangled-name="ffk_writer_pause" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_writer_pause">
   <parameter type-id="c5eb7216" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_writer_set_float" mangled-name="ffk_writer_set_float" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_writer_set_float">
   <parameter type-id="c5eb7216" />
   <parameter type-id="80f4b756" />
   <parameter type-id="a6c45d85" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_writer_set_metadata" mangled-name="ffk_writer_set_metadata" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_writer_set_metadata">
   <parameter type-id="c5eb7216" />
   <parameter type-id="80f4b756" />
   <parameter type-id="80f4b756" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_writer_set_uint32" mangled-name="ffk_writer_set_uint32" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_writer_set_uint32">
   <parameter type-id="c5eb7216" />
   <parameter type-id="80f4b756" />
   <parameter type-id="8f92235e" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_writer_write" mangled-name="ffk_writer_write" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_writer_write">
   <parameter type-id="c5eb7216" />
   <parameter type-id="80f4b756" />
   <parameter type-id="eaa32e2f" />
   <parameter type-id="b59d7dce" />
   <return type-id="8b310cdc" />
  </function-decl>
  <pointer-type-def type-id="4d62551b" size-in-bits="64" id="02cc1c23" />
  <pointer-type-def type-id="3a1cddb8" size-in-bits="64" id="0d70ccd6" />
  <pointer-type-def type-id="8107066b" size-in-bits="64" id="13dceafe" />
  <pointer-type-def type-id="05369ec3" size-in-bits="64" id="1dfc28cb" />
  <pointer-type-def type-id="b30e867f" size-in-bits="64" id="1eaf15b2" />
  <pointer-type-def type-id="2cecf004" size-in-bits="64" id="29964e0d" />
  <pointer-type-def type-id="277ed1bb" size-in-bits="64" id="2a36cfe8" />
  <pointer-type-def type-id="d1d4c7f4" size-in-bits="64" id="2ff6a27a" />
  <pointer-type-def type-id="068fbcc1" size-in-bits="64" id="3f4665f1" />
  <pointer-type-def type-id="f07b7694" size-in-bits="64" id="505bed1a" />
  <pointer-type-def type-id="930f3ffb" size-in-bits="64" id="52017603" />
  <pointer-type-def type-id="eaa32e2f" size-in-bits="64" id="63e171df" />
  <pointer-type-def type-id="8aecf2bc" size-in-bits="64" id="6ef62ebd" />
  <pointer-type-def type-id="a6e71c95" size-in-bits="64" id="70617786" />
  <pointer-type-def type-id="9277e3cb" size-in-bits="64" id="73bbbb33" />
  <pointer-type-def type-id="a0eb0f08" size-in-bits="64" id="7408d286" />
  <pointer-type-def type-id="3f4665f1" size-in-bits="64" id="76d257c1" />
  <pointer-type-def type-id="b59d7dce" size-in-bits="64" id="78c01427" />
  <pointer-type-def type-id="83be723c" size-in-bits="64" id="7acd98a2" />
  <pointer-type-def type-id="80f4b756" size-in-bits="64" id="7d3cd834" />
  <pointer-type-def type-id="9b45d938" size-in-bits="64" id="80f4b756" />
  <pointer-type-def type-id="8a9245e1" size-in-bits="64" id="839a52f2" />
  <pointer-type-def type-id="70617786" size-in-bits="64" id="956f63c4" />
  <pointer-type-def type-id="29964e0d" size-in-bits="64" id="9e9d0765" />
  <pointer-type-def type-id="1d75a86b" size-in-bits="64" id="a137de53" />
  <pointer-type-def type-id="896e137b" size-in-bits="64" id="a9486883" />
  <pointer-type-def type-id="498e8cc0" size-in-bits="64" id="b567d45e" />
  <pointer-type-def type-id="5545579d" size-in-bits="64" id="c5eb7216" />
  <pointer-type-def type-id="4ae2e4ce" size-in-bits="64" id="c72e52ec" />
  <pointer-type-def type-id="3fc091eb" size-in-bits="64" id="cb30709c" />
  <pointer-type-def type-id="c5eb7216" size-in-bits="64" id="cda4d474" />
  <pointer-type-def type-id="f220498d" size-in-bits="64" id="cfd3f1e5" />
  <pointer-type-def type-id="b219e1f1" size-in-bits="64" id="d3b57948" />
  <pointer-type-def type-id="acce8fe4" size-in-bits="64" id="d72c614a" />
  <pointer-type-def type-id="d156547b" size-in-bits="64" id="dbe6bb83" />
  <pointer-type-def type-id="48b5725f" size-in-bits="64" id="eaa32e2f" />
  <pointer-type-def type-id="173351d9" size-in-bits="64" id="fb5aa91c" />
  <pointer-type-def type-id="4f6642ca" size-in-bits="64" id="fe80c6b7" />
  <pointer-type-def type-id="d2e892d1" size-in-bits="64" id="ff1f6121" />
  <qualified-type-def type-id="3c69c013" const="yes" id="05369ec3" />
  <qualified-type-def type-id="bff96f11" const="yes" id="068fbcc1" />
  <qualified-type-def type-id="277ed1bb" const="yes" id="1d75a86b" />
  <qualified-type-def type-id="9bce2808" const="yes" id="3a1cddb8" />
  <qualified-type-def type-id="f2613430" const="yes" id="498e8cc0" />
  <qualified-type-def type-id="6c68ecbe" const="yes" id="4ae2e4ce" />
  <qualified-type-def type-id="8107066b" const="yes" id="4d62551b" />
  <qualified-type-def type-id="eaa32e2f" const="yes" id="83be723c" />
  <qualified-type-def type-id="141ac50b" const="yes" id="896e137b" />
  <qualified-type-def type-id="f22d76fb" const="yes" id="9277e3cb" />
  <qualified-type-def type-id="8685d5cb" const="yes" id="930f3ffb" />
  <qualified-type-def type-id="a84c031d" const="yes" id="9b45d938" />
  <qualified-type-def type-id="e20b0df4" const="yes" id="acce8fe4" />
  <qualified-type-def type-id="3fc091eb" const="yes" id="d156547b" />
  <qualified-type-def type-id="2cecf004" const="yes" id="d1d4c7f4" />
  <qualified-type-def type-id="8a9245e1" const="yes" id="d2e892d1" />
  <qualified-type-def type-id="9da381c4" const="yes" id="f07b7694" />
  <qualified-type-def type-id="2b88121d" const="yes" id="f220498d" />
  <type-decl name="bool" size-in-bits="8" id="c894953d" />
  <type-decl name="char" size-in-bits="8" id="a84c031d" />
  <type-decl name="double" size-in-bits="64" id="a0eb0f08" />
  <type-decl name="float" size-in-bits="32" id="a6c45d85" />
  <type-decl name="int" size-in-bits="32" id="95e97e5e" />
  <type-decl name="long int" size-in-bits="64" id="95e97e5f" />
  <type-decl name="unnamed-enum-underlying-type-32" is-anonymous="yes" size-in-bits="32" alignment-in-bits="32" id="9cac1fee" />
  <type-decl name="unsigned int" size-in-bits="32" id="f0981eec" />
  <type-decl name="unsigned long int" size-in-bits="64" id="f0981eeb" />
  <type-decl name="void" id="48b5725f" />
  <typedef-decl name="__int32_t" type-id="95e97e5e" id="33f57a65" />
  <typedef-decl name="__int64_t" type-id="95e97e5f" id="0c9942d2" />
  <typedef-decl name="__uint32_t" type-id="f0981eec" id="62f1140c" />
  <typedef-decl name="ffk_activation" type-id="00a69a76" id="a5094b22" />
  <typedef-decl name="ffk_checkpoint" type-id="1fd2aded" id="2cecf004" />
  <typedef-decl name="ffk_checkpoint_info" type-id="d81ab3e6" id="173351d9" />
  <typedef-decl name="ffk_context" type-id="2f6f3f86" id="2b88121d" />
  <typedef-decl name="ffk_family_info" type-id="4fe87e64" id="b30e867f" />
  <typedef-decl name="ffk_ffn_desc" type-id="c0ec9c1d" id="9bce2808" />
  <typedef-decl name="ffk_layer_desc" type-id="6301fc78" id="bff96f11" />
  <typedef-decl name="ffk_layer_info" type-id="199fc76d" id="8aecf2bc" />
  <typedef-decl name="ffk_layer_part" type-id="d131ce81" id="87a34df5" />
  <typedef-decl name="ffk_layout" type-id="bb39d708" id="c458b68c" />
  <typedef-decl name="ffk_load_options" type-id="a8b65946" id="141ac50b" />
  <typedef-decl name="ffk_memory" type-id="bb9e5079" id="4460f3dd" />
  <typedef-decl name="ffk_moe_desc" type-id="d36bbf6a" id="3c69c013" />
  <typedef-decl name="ffk_op" type-id="4a8c9d00" id="a6e71c95" />
  <typedef-decl name="ffk_op_options" type-id="d5e0d69d" id="f2613430" />
  <typedef-decl name="ffk_quantization" type-id="74f7c226" id="f22d76fb" />
  <typedef-decl name="ffk_rms_norm" type-id="bb572446" id="8685d5cb" />
  <typedef-decl name="ffk_routing" type-id="ad998217" id="e20b0df4" />
  <typedef-decl name="ffk_scales" type-id="c9bece24" id="8a9245e1" />
  <typedef-decl name="ffk_scoring" type-id="5e2a273f" id="c9275cf3" />
  <typedef-decl name="ffk_slice" type-id="1412b8bf" id="3f2382e8" />
  <typedef-decl name="ffk_status" type-id="2a77b0c0" id="8b310cdc" />
  <typedef-decl name="ffk_storage" type-id="f51d1f0b" id="ca2cf657" />
  <typedef-decl name="ffk_stream" type-id="c9bfe53f" id="4f6642ca" />
  <typedef-decl name="ffk_support" type-id="625769ad" id="b219e1f1" />
  <typedef-decl name="ffk_tensor" type-id="5abfce46" id="3fc091eb" />
  <typedef-decl name="ffk_type" type-id="b0a9a91e" id="4a24a842" />
  <typedef-decl name="ffk_view" type-id="3adec80a" id="277ed1bb" />
  <typedef-decl name="ffk_weights" type-id="26f87698" id="8107066b" />
  <typedef-decl name="ffk_writer" type-id="56097f70" id="5545579d" />
  <typedef-decl name="ffk_zero_form" type-id="27152fa3" id="b029c54f" />
  <typedef-decl name="ffk_zero_points" type-id="b6fbe88d" id="6c68ecbe" />
  <typedef-decl name="int32_t" type-id="33f57a65" id="3ff5601b" />
  <typedef-decl name="int64_t" type-id="0c9942d2" id="9da381c4" />
  <typedef-decl name="size_t" type-id="f0981eeb" id="b59d7dce" />
  <typedef-decl name="uint32_t" type-id="62f1140c" id="8f92235e" />
 </abi-instr>
</abi-corpus>
