<abi-corpus version="2.1" soname="libffk.so.1">
 <elf-function-symbols>
  <elf-symbol name="ffk_activation_name" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_buffer_create" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_buffer_data" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_buffer_destroy" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_context_create" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_context_destroy" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_context_get_info" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_copy" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_cuda_device_count" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_dequantize" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_event_create" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_event_destroy" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_event_poll" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_event_record" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_event_synchronize" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_ffn_create" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_ffn_query" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_graph_begin" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_graph_destroy" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_graph_end" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_graph_launch" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_int8_gemv" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_int8_gemv_tune" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_int8_gemv_workspace_bytes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_last_error" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_linear_create" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_linear_query" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_moe_create" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_moe_query" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_moe_route" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_normalize" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_op_destroy" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_op_explain" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_op_get_info" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_op_prepare" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_op_tune" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_op_workspace_bytes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_pack" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_packed_bytes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_quantize" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_run" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_set_last_error" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_status_name" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_stream_call" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_stream_create" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_stream_destroy" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_stream_get_native" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_stream_poll" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_stream_set_native" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_stream_synchronize" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_stream_wait_event" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_tuning_export" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_tuning_import" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_tuning_load" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_tuning_save" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_type_describe" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_unpack" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_unpack_scales" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
  <elf-symbol name="ffk_version" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
 </elf-function-symbols>
 <abi-instr address-size="64" path="api">
  <array-type-def dimensions="1" type-id="a84c031d" size-in-bits="4096" id="9b924fd5">
   <subrange length="512" type-id="f0981eeb" id="c11630dd" />
  </array-type-def>
  <class-decl name="ffk_allocator" size-in-bits="256" is-struct="yes" visibility="default" id="7f072688">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="user" type-id="eaa32e2f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="allocate" type-id="e93a2b78" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="release" type-id="6d6096e2" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_args" size-in-bits="704" is-struct="yes" visibility="default" id="b11b353a">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="x" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="y" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="residual" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="workspace" type-id="eaa32e2f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="workspace_bytes" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="plan" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="expert_ids" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="512">
    <var-decl name="expert_weights" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="576">
    <var-decl name="expert_map" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="640">
    <var-decl name="expert_counts" type-id="a137de53" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_buffer" is-struct="yes" visibility="default" id="a71245b5" is-declaration-only="yes">
      </class-decl>
  <class-decl name="ffk_context" is-struct="yes" visibility="default" id="2f6f3f86" is-declaration-only="yes">
      </class-decl>
  <class-decl name="ffk_context_desc" size-in-bits="512" is-struct="yes" visibility="default" id="6d12d1d6">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="device" type-id="9a9d1f74" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="96">
    <var-decl name="ordinal" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="allocator" type-id="7f94e023" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="threads" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="224">
    <var-decl name="shared_memory_limit" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="no_dependent_launch" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="264">
    <var-decl name="no_cublaslt" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="parallel_for" type-id="b4a8ca36" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="parallel_for_user" type-id="eaa32e2f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="isa_limit" type-id="dca64555" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_context_info" size-in-bits="576" is-struct="yes" visibility="default" id="de145cdf">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="device" type-id="9a9d1f74" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="96">
    <var-decl name="ordinal" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="name" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="features" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="processors" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="288">
    <var-decl name="compute_capability" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="driver_version" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="352">
    <var-decl name="runtime_version" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="memory_bytes" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="cache_bytes" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="512">
    <var-decl name="fallback_reason" type-id="80f4b756" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_event" is-struct="yes" visibility="default" id="2616ab9d" is-declaration-only="yes">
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
  <class-decl name="ffk_graph" is-struct="yes" visibility="default" id="90d4bf0d" is-declaration-only="yes">
      </class-decl>
  <class-decl name="ffk_int8_gemv_args" size-in-bits="448" is-struct="yes" visibility="default" id="11972926">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="x" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="weights" type-id="02cc1c23" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="y" type-id="a137de53" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="constant_weights" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="workspace" type-id="eaa32e2f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="workspace_bytes" type-id="b59d7dce" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_linear_desc" size-in-bits="320" is-struct="yes" visibility="default" id="c5a83b82">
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
    <var-decl name="options" type-id="b567d45e" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="experts" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="288">
    <var-decl name="top_k" type-id="3ff5601b" visibility="default" />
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
  <class-decl name="ffk_op" is-struct="yes" visibility="default" id="4a8c9d00" is-declaration-only="yes">
      </class-decl>
  <class-decl name="ffk_op_info" size-in-bits="832" is-struct="yes" visibility="default" id="6a7dbdfd">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="name" type-id="80f4b756" visibility="default" />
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
    <var-decl name="gate_type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="352">
    <var-decl name="up_type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="down_type" type-id="4a24a842" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="416">
    <var-decl name="activation" type-id="a5094b22" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="weight_bytes" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="512">
    <var-decl name="owned_bytes" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="576">
    <var-decl name="experts" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="608">
    <var-decl name="top_k" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="640">
    <var-decl name="expert_bytes" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="704">
    <var-decl name="router_experts" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="768">
    <var-decl name="shared_intermediate" type-id="9da381c4" visibility="default" />
   </data-member>
  </class-decl>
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
  <class-decl name="ffk_plan_info" size-in-bits="4416" is-struct="yes" visibility="default" id="d977e685">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="plan_count" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="96">
    <var-decl name="steps" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="chunk_tokens" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="workspace_bytes" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="kernels" type-id="9b924fd5" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="4352">
    <var-decl name="tuned" type-id="c894953d" visibility="default" />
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
  <class-decl name="ffk_stream" is-struct="yes" visibility="default" id="c9bfe53f" is-declaration-only="yes">
      </class-decl>
  <class-decl name="ffk_tune_result" size-in-bits="4608" is-struct="yes" visibility="default" id="6da1160b">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="source" type-id="be976984" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="96">
    <var-decl name="timed" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="rejected" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="tokens" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="best_us" type-id="a0eb0f08" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="runner_up_us" type-id="a0eb0f08" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="untuned_us" type-id="a0eb0f08" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="cublaslt_us" type-id="a0eb0f08" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="512">
    <var-decl name="kernels" type-id="9b924fd5" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_tuning_counts" size-in-bits="320" is-struct="yes" visibility="default" id="30b9c83f">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="taken" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="foreign" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="stale" type-id="9da381c4" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="damaged" type-id="9da381c4" visibility="default" />
   </data-member>
  </class-decl>
  <class-decl name="ffk_type_info" size-in-bits="512" is-struct="yes" visibility="default" id="2a00b0b4">
   <data-member access="public" layout-offset-in-bits="0">
    <var-decl name="struct_size" type-id="b59d7dce" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="64">
    <var-decl name="name" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="128">
    <var-decl name="block_values" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="160">
    <var-decl name="block_bytes" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="192">
    <var-decl name="alignment" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="224">
    <var-decl name="is_float" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="232">
    <var-decl name="is_weight" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="240">
    <var-decl name="needs_scales" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="256">
    <var-decl name="safetensors_name" type-id="80f4b756" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="320">
    <var-decl name="gguf_id" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="352">
    <var-decl name="code" type-id="478dda7f" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="384">
    <var-decl name="code_bits" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="416">
    <var-decl name="group_values" type-id="3ff5601b" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="448">
    <var-decl name="is_block" type-id="c894953d" visibility="default" />
   </data-member>
   <data-member access="public" layout-offset-in-bits="456">
    <var-decl name="has_offset" type-id="c894953d" visibility="default" />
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
  <enum-decl name="ffk_code" id="c3756ca3">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_CODE_FLOAT" value="0" />
   <enumerator name="FFK_CODE_INTEGER" value="1" />
   <enumerator name="FFK_CODE_TABLE" value="2" />
  </enum-decl>
  <enum-decl name="ffk_device" id="28416580">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_DEVICE_AUTO" value="0" />
   <enumerator name="FFK_DEVICE_CPU" value="1" />
   <enumerator name="FFK_DEVICE_CUDA" value="2" />
  </enum-decl>
  <enum-decl name="ffk_isa" id="deb89889">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_ISA_BEST" value="0" />
   <enumerator name="FFK_ISA_PORTABLE" value="1" />
   <enumerator name="FFK_ISA_AVX2" value="2" />
   <enumerator name="FFK_ISA_AVX512" value="3" />
   <enumerator name="FFK_ISA_AVX512_VNNI" value="4" />
   <enumerator name="FFK_ISA_AVX512_BF16" value="5" />
   <enumerator name="FFK_ISA_NEON" value="6" />
   <enumerator name="FFK_ISA_NEON_DOT" value="7" />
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
  <enum-decl name="ffk_tune_source" id="b1ec48f8">
   <underlying-type type-id="9cac1fee" />
   <enumerator name="FFK_TUNE_ONE_PLAN" value="0" />
   <enumerator name="FFK_TUNE_MEASURED" value="1" />
   <enumerator name="FFK_TUNE_KNOWN" value="2" />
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
  <function-decl name="ffk_activation_name" mangled-name="ffk_activation_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_activation_name">
   <parameter type-id="a5094b22" />
   <return type-id="80f4b756" />
  </function-decl>
  <function-decl name="ffk_buffer_create" mangled-name="ffk_buffer_create" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_buffer_create">
   <parameter type-id="ba3f0c1c" />
   <parameter type-id="4460f3dd" />
   <parameter type-id="b59d7dce" />
   <parameter type-id="8ca00e5d" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_buffer_data" mangled-name="ffk_buffer_data" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_buffer_data">
   <parameter type-id="841e6752" />
   <return type-id="eaa32e2f" />
  </function-decl>
  <function-decl name="ffk_buffer_destroy" mangled-name="ffk_buffer_destroy" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_buffer_destroy">
   <parameter type-id="aa656665" />
   <return type-id="48b5725f" />
  </function-decl>
  <function-decl name="ffk_context_create" mangled-name="ffk_context_create" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_context_create">
   <parameter type-id="5c3af2e7" />
   <parameter type-id="67403902" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_context_destroy" mangled-name="ffk_context_destroy" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_context_destroy">
   <parameter type-id="ba3f0c1c" />
   <return type-id="48b5725f" />
  </function-decl>
  <function-decl name="ffk_context_get_info" mangled-name="ffk_context_get_info" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_context_get_info">
   <parameter type-id="cfd3f1e5" />
   <parameter type-id="482aaf37" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_copy" mangled-name="ffk_copy" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_copy">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="eaa32e2f" />
   <parameter type-id="eaa32e2f" />
   <parameter type-id="b59d7dce" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_cuda_device_count" mangled-name="ffk_cuda_device_count" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_cuda_device_count">
   <return type-id="3ff5601b" />
  </function-decl>
  <function-decl name="ffk_dequantize" mangled-name="ffk_dequantize" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_dequantize">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="02cc1c23" />
   <parameter type-id="a137de53" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_event_create" mangled-name="ffk_event_create" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_event_create">
   <parameter type-id="ba3f0c1c" />
   <parameter type-id="c8939845" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_event_destroy" mangled-name="ffk_event_destroy" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_event_destroy">
   <parameter type-id="b8db85ed" />
   <return type-id="48b5725f" />
  </function-decl>
  <function-decl name="ffk_event_poll" mangled-name="ffk_event_poll" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_event_poll">
   <parameter type-id="b8db85ed" />
   <parameter type-id="d8e6b335" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_event_record" mangled-name="ffk_event_record" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_event_record">
   <parameter type-id="b8db85ed" />
   <parameter type-id="fe80c6b7" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_event_synchronize" mangled-name="ffk_event_synchronize" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_event_synchronize">
   <parameter type-id="b8db85ed" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_ffn_create" mangled-name="ffk_ffn_create" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_ffn_create">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="0d70ccd6" />
   <parameter type-id="956f63c4" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_ffn_query" mangled-name="ffk_ffn_query" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_ffn_query">
   <parameter type-id="cfd3f1e5" />
   <parameter type-id="0d70ccd6" />
   <parameter type-id="d3b57948" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_graph_begin" mangled-name="ffk_graph_begin" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_graph_begin">
   <parameter type-id="fe80c6b7" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_graph_destroy" mangled-name="ffk_graph_destroy" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_graph_destroy">
   <parameter type-id="e1f45d9d" />
   <return type-id="48b5725f" />
  </function-decl>
  <function-decl name="ffk_graph_end" mangled-name="ffk_graph_end" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_graph_end">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="6aaf8715" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_graph_launch" mangled-name="ffk_graph_launch" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_graph_launch">
   <parameter type-id="e1f45d9d" />
   <parameter type-id="fe80c6b7" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_int8_gemv" mangled-name="ffk_int8_gemv" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_int8_gemv">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="25f28bff" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_int8_gemv_tune" mangled-name="ffk_int8_gemv_tune" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_int8_gemv_tune">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="25f28bff" />
   <parameter type-id="1deb6e2b" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_int8_gemv_workspace_bytes" mangled-name="ffk_int8_gemv_workspace_bytes" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_int8_gemv_workspace_bytes">
   <parameter type-id="9da381c4" />
   <parameter type-id="9da381c4" />
   <return type-id="b59d7dce" />
  </function-decl>
  <function-decl name="ffk_last_error" mangled-name="ffk_last_error" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_last_error">
   <return type-id="80f4b756" />
  </function-decl>
  <function-decl name="ffk_linear_create" mangled-name="ffk_linear_create" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_linear_create">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="c37a10cd" />
   <parameter type-id="956f63c4" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_linear_query" mangled-name="ffk_linear_query" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_linear_query">
   <parameter type-id="cfd3f1e5" />
   <parameter type-id="c37a10cd" />
   <parameter type-id="d3b57948" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_moe_create" mangled-name="ffk_moe_create" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_moe_create">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="1dfc28cb" />
   <parameter type-id="956f63c4" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_moe_query" mangled-name="ffk_moe_query" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_moe_query">
   <parameter type-id="cfd3f1e5" />
   <parameter type-id="1dfc28cb" />
   <parameter type-id="d3b57948" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_moe_route" mangled-name="ffk_moe_route" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_moe_route">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="d72c614a" />
   <parameter type-id="a137de53" />
   <parameter type-id="a137de53" />
   <parameter type-id="a137de53" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_normalize" mangled-name="ffk_normalize" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_normalize">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="52017603" />
   <parameter type-id="a137de53" />
   <parameter type-id="a137de53" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_op_destroy" mangled-name="ffk_op_destroy" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_op_destroy">
   <parameter type-id="70617786" />
   <return type-id="48b5725f" />
  </function-decl>
  <function-decl name="ffk_op_explain" mangled-name="ffk_op_explain" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_op_explain">
   <parameter type-id="1fc8ac5d" />
   <parameter type-id="f2629f0b" />
   <parameter type-id="265ba405" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_op_get_info" mangled-name="ffk_op_get_info" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_op_get_info">
   <parameter type-id="1fc8ac5d" />
   <parameter type-id="7f7b720d" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_op_prepare" mangled-name="ffk_op_prepare" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_op_prepare">
   <parameter type-id="70617786" />
   <parameter type-id="fe80c6b7" />
   <parameter type-id="9da381c4" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_op_tune" mangled-name="ffk_op_tune" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_op_tune">
   <parameter type-id="1fc8ac5d" />
   <parameter type-id="fe80c6b7" />
   <parameter type-id="f2629f0b" />
   <parameter type-id="1deb6e2b" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_op_workspace_bytes" mangled-name="ffk_op_workspace_bytes" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_op_workspace_bytes">
   <parameter type-id="1fc8ac5d" />
   <parameter type-id="9da381c4" />
   <parameter type-id="78c01427" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_pack" mangled-name="ffk_pack" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_pack">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="02cc1c23" />
   <parameter type-id="3ff5601b" />
   <parameter type-id="eaa32e2f" />
   <parameter type-id="b59d7dce" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_packed_bytes" mangled-name="ffk_packed_bytes" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_packed_bytes">
   <parameter type-id="cfd3f1e5" />
   <parameter type-id="02cc1c23" />
   <parameter type-id="3ff5601b" />
   <parameter type-id="78c01427" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_quantize" mangled-name="ffk_quantize" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_quantize">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="73bbbb33" />
   <parameter type-id="a137de53" />
   <parameter type-id="a137de53" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_run" mangled-name="ffk_run" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_run">
   <parameter type-id="1fc8ac5d" />
   <parameter type-id="fe80c6b7" />
   <parameter type-id="f2629f0b" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_set_last_error" mangled-name="ffk_set_last_error" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_set_last_error">
   <parameter type-id="8b310cdc" />
   <parameter type-id="80f4b756" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_status_name" mangled-name="ffk_status_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_status_name">
   <parameter type-id="8b310cdc" />
   <return type-id="80f4b756" />
  </function-decl>
  <function-decl name="ffk_stream_call" mangled-name="ffk_stream_call" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_stream_call">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="322631ec" />
   <parameter type-id="eaa32e2f" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_stream_create" mangled-name="ffk_stream_create" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_stream_create">
   <parameter type-id="ba3f0c1c" />
   <parameter type-id="41b8a927" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_stream_destroy" mangled-name="ffk_stream_destroy" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_stream_destroy">
   <parameter type-id="fe80c6b7" />
   <return type-id="48b5725f" />
  </function-decl>
  <function-decl name="ffk_stream_get_native" mangled-name="ffk_stream_get_native" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_stream_get_native">
   <parameter type-id="db679b10" />
   <return type-id="eaa32e2f" />
  </function-decl>
  <function-decl name="ffk_stream_poll" mangled-name="ffk_stream_poll" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_stream_poll">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="d8e6b335" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_stream_set_native" mangled-name="ffk_stream_set_native" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_stream_set_native">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="eaa32e2f" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_stream_synchronize" mangled-name="ffk_stream_synchronize" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_stream_synchronize">
   <parameter type-id="fe80c6b7" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_stream_wait_event" mangled-name="ffk_stream_wait_event" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_stream_wait_event">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="b8db85ed" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_tuning_export" mangled-name="ffk_tuning_export" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_tuning_export">
   <parameter type-id="cfd3f1e5" />
   <parameter type-id="26a90f95" />
   <parameter type-id="b59d7dce" />
   <parameter type-id="78c01427" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_tuning_import" mangled-name="ffk_tuning_import" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_tuning_import">
   <parameter type-id="ba3f0c1c" />
   <parameter type-id="80f4b756" />
   <parameter type-id="b59d7dce" />
   <parameter type-id="84edbf37" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_tuning_load" mangled-name="ffk_tuning_load" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_tuning_load">
   <parameter type-id="ba3f0c1c" />
   <parameter type-id="80f4b756" />
   <parameter type-id="84edbf37" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_tuning_save" mangled-name="ffk_tuning_save" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_tuning_save">
   <parameter type-id="cfd3f1e5" />
   <parameter type-id="80f4b756" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_type_describe" mangled-name="ffk_type_describe" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_type_describe">
   <parameter type-id="4a24a842" />
   <return type-id="1e4fe53b" />
  </function-decl>
  <function-decl name="ffk_unpack" mangled-name="ffk_unpack" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_unpack">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="02cc1c23" />
   <parameter type-id="3ff5601b" />
   <parameter type-id="eaa32e2f" />
   <parameter type-id="b59d7dce" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_unpack_scales" mangled-name="ffk_unpack_scales" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_unpack_scales">
   <parameter type-id="fe80c6b7" />
   <parameter type-id="02cc1c23" />
   <parameter type-id="3ff5601b" />
   <parameter type-id="eaa32e2f" />
   <parameter type-id="eaa32e2f" />
   <return type-id="8b310cdc" />
  </function-decl>
  <function-decl name="ffk_version" mangled-name="ffk_version" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="ffk_version">
   <return type-id="80f4b756" />
  </function-decl>
  <function-type size-in-bits="64" id="2922fb19">
   <parameter type-id="eaa32e2f" />
   <parameter type-id="3ff5601b" />
   <return type-id="48b5725f" />
  </function-type>
  <function-type size-in-bits="64" id="2cbe96ed">
   <parameter type-id="eaa32e2f" />
   <parameter type-id="3ff5601b" />
   <parameter type-id="1ed1e4cd" />
   <parameter type-id="eaa32e2f" />
   <return type-id="48b5725f" />
  </function-type>
  <function-type size-in-bits="64" id="6f064ca8">
   <parameter type-id="eaa32e2f" />
   <parameter type-id="4460f3dd" />
   <parameter type-id="eaa32e2f" />
   <parameter type-id="b59d7dce" />
   <return type-id="48b5725f" />
  </function-type>
  <function-type size-in-bits="64" id="aa3bb12e">
   <parameter type-id="eaa32e2f" />
   <parameter type-id="4460f3dd" />
   <parameter type-id="b59d7dce" />
   <parameter type-id="b59d7dce" />
   <parameter type-id="eaa32e2f" />
   <return type-id="eaa32e2f" />
  </function-type>
  <function-type size-in-bits="64" id="c5c76c9c">
   <parameter type-id="eaa32e2f" />
   <return type-id="48b5725f" />
  </function-type>
  <pointer-type-def type-id="4d62551b" size-in-bits="64" id="02cc1c23" />
  <pointer-type-def type-id="3a1cddb8" size-in-bits="64" id="0d70ccd6" />
  <pointer-type-def type-id="eb9faf38" size-in-bits="64" id="1deb6e2b" />
  <pointer-type-def type-id="05369ec3" size-in-bits="64" id="1dfc28cb" />
  <pointer-type-def type-id="7a377693" size-in-bits="64" id="1e4fe53b" />
  <pointer-type-def type-id="2922fb19" size-in-bits="64" id="1ed1e4cd" />
  <pointer-type-def type-id="d5f51065" size-in-bits="64" id="1fc8ac5d" />
  <pointer-type-def type-id="816e7f4f" size-in-bits="64" id="25f28bff" />
  <pointer-type-def type-id="25873f0a" size-in-bits="64" id="265ba405" />
  <pointer-type-def type-id="a84c031d" size-in-bits="64" id="26a90f95" />
  <pointer-type-def type-id="5e14c07d" size-in-bits="64" id="322631ec" />
  <pointer-type-def type-id="fe80c6b7" size-in-bits="64" id="41b8a927" />
  <pointer-type-def type-id="f737e996" size-in-bits="64" id="482aaf37" />
  <pointer-type-def type-id="930f3ffb" size-in-bits="64" id="52017603" />
  <pointer-type-def type-id="57fa6df7" size-in-bits="64" id="5c3af2e7" />
  <pointer-type-def type-id="ba3f0c1c" size-in-bits="64" id="67403902" />
  <pointer-type-def type-id="e1f45d9d" size-in-bits="64" id="6aaf8715" />
  <pointer-type-def type-id="6f064ca8" size-in-bits="64" id="6d6096e2" />
  <pointer-type-def type-id="a6e71c95" size-in-bits="64" id="70617786" />
  <pointer-type-def type-id="9277e3cb" size-in-bits="64" id="73bbbb33" />
  <pointer-type-def type-id="b59d7dce" size-in-bits="64" id="78c01427" />
  <pointer-type-def type-id="83be723c" size-in-bits="64" id="7acd98a2" />
  <pointer-type-def type-id="1bfd333e" size-in-bits="64" id="7f7b720d" />
  <pointer-type-def type-id="9f01011b" size-in-bits="64" id="7f94e023" />
  <pointer-type-def type-id="9b45d938" size-in-bits="64" id="80f4b756" />
  <pointer-type-def type-id="01d2568c" size-in-bits="64" id="841e6752" />
  <pointer-type-def type-id="e6108344" size-in-bits="64" id="84edbf37" />
  <pointer-type-def type-id="aa656665" size-in-bits="64" id="8ca00e5d" />
  <pointer-type-def type-id="70617786" size-in-bits="64" id="956f63c4" />
  <pointer-type-def type-id="1d75a86b" size-in-bits="64" id="a137de53" />
  <pointer-type-def type-id="536f6e1c" size-in-bits="64" id="aa656665" />
  <pointer-type-def type-id="0d3a865d" size-in-bits="64" id="b4a8ca36" />
  <pointer-type-def type-id="498e8cc0" size-in-bits="64" id="b567d45e" />
  <pointer-type-def type-id="185946ae" size-in-bits="64" id="b8db85ed" />
  <pointer-type-def type-id="2b88121d" size-in-bits="64" id="ba3f0c1c" />
  <pointer-type-def type-id="754aa035" size-in-bits="64" id="c37a10cd" />
  <pointer-type-def type-id="4ae2e4ce" size-in-bits="64" id="c72e52ec" />
  <pointer-type-def type-id="b8db85ed" size-in-bits="64" id="c8939845" />
  <pointer-type-def type-id="f220498d" size-in-bits="64" id="cfd3f1e5" />
  <pointer-type-def type-id="b219e1f1" size-in-bits="64" id="d3b57948" />
  <pointer-type-def type-id="acce8fe4" size-in-bits="64" id="d72c614a" />
  <pointer-type-def type-id="c894953d" size-in-bits="64" id="d8e6b335" />
  <pointer-type-def type-id="2aab229a" size-in-bits="64" id="db679b10" />
  <pointer-type-def type-id="298d584a" size-in-bits="64" id="e1f45d9d" />
  <pointer-type-def type-id="aa3bb12e" size-in-bits="64" id="e93a2b78" />
  <pointer-type-def type-id="48b5725f" size-in-bits="64" id="eaa32e2f" />
  <pointer-type-def type-id="25a93783" size-in-bits="64" id="f2629f0b" />
  <pointer-type-def type-id="4f6642ca" size-in-bits="64" id="fe80c6b7" />
  <pointer-type-def type-id="d2e892d1" size-in-bits="64" id="ff1f6121" />
  <qualified-type-def type-id="536f6e1c" const="yes" id="01d2568c" />
  <qualified-type-def type-id="3c69c013" const="yes" id="05369ec3" />
  <qualified-type-def type-id="277ed1bb" const="yes" id="1d75a86b" />
  <qualified-type-def type-id="4c5c1953" const="yes" id="25a93783" />
  <qualified-type-def type-id="4f6642ca" const="yes" id="2aab229a" />
  <qualified-type-def type-id="9bce2808" const="yes" id="3a1cddb8" />
  <qualified-type-def type-id="f2613430" const="yes" id="498e8cc0" />
  <qualified-type-def type-id="6c68ecbe" const="yes" id="4ae2e4ce" />
  <qualified-type-def type-id="8107066b" const="yes" id="4d62551b" />
  <qualified-type-def type-id="4d8b0067" const="yes" id="57fa6df7" />
  <qualified-type-def type-id="c967fa85" const="yes" id="754aa035" />
  <qualified-type-def type-id="253fc443" const="yes" id="7a377693" />
  <qualified-type-def type-id="f69824bf" const="yes" id="816e7f4f" />
  <qualified-type-def type-id="eaa32e2f" const="yes" id="83be723c" />
  <qualified-type-def type-id="f22d76fb" const="yes" id="9277e3cb" />
  <qualified-type-def type-id="8685d5cb" const="yes" id="930f3ffb" />
  <qualified-type-def type-id="a84c031d" const="yes" id="9b45d938" />
  <qualified-type-def type-id="50a8960b" const="yes" id="9f01011b" />
  <qualified-type-def type-id="e20b0df4" const="yes" id="acce8fe4" />
  <qualified-type-def type-id="8a9245e1" const="yes" id="d2e892d1" />
  <qualified-type-def type-id="a6e71c95" const="yes" id="d5f51065" />
  <qualified-type-def type-id="2b88121d" const="yes" id="f220498d" />
  <type-decl name="bool" size-in-bits="8" id="c894953d" />
  <type-decl name="char" size-in-bits="8" id="a84c031d" />
  <type-decl name="double" size-in-bits="64" id="a0eb0f08" />
  <type-decl name="float" size-in-bits="32" id="a6c45d85" />
  <type-decl name="int" size-in-bits="32" id="95e97e5e" />
  <type-decl name="long int" size-in-bits="64" id="95e97e5f" />
  <type-decl name="unnamed-enum-underlying-type-32" is-anonymous="yes" size-in-bits="32" alignment-in-bits="32" id="9cac1fee" />
  <type-decl name="unsigned long int" size-in-bits="64" id="f0981eeb" />
  <type-decl name="void" id="48b5725f" />
  <typedef-decl name="__int32_t" type-id="95e97e5e" id="33f57a65" />
  <typedef-decl name="__int64_t" type-id="95e97e5f" id="0c9942d2" />
  <typedef-decl name="ffk_activation" type-id="00a69a76" id="a5094b22" />
  <typedef-decl name="ffk_allocator" type-id="7f072688" id="50a8960b" />
  <typedef-decl name="ffk_args" type-id="b11b353a" id="4c5c1953" />
  <typedef-decl name="ffk_buffer" type-id="a71245b5" id="536f6e1c" />
  <typedef-decl name="ffk_code" type-id="c3756ca3" id="478dda7f" />
  <typedef-decl name="ffk_context" type-id="2f6f3f86" id="2b88121d" />
  <typedef-decl name="ffk_context_desc" type-id="6d12d1d6" id="4d8b0067" />
  <typedef-decl name="ffk_context_info" type-id="de145cdf" id="f737e996" />
  <typedef-decl name="ffk_device" type-id="28416580" id="9a9d1f74" />
  <typedef-decl name="ffk_event" type-id="2616ab9d" id="185946ae" />
  <typedef-decl name="ffk_ffn_desc" type-id="c0ec9c1d" id="9bce2808" />
  <typedef-decl name="ffk_graph" type-id="90d4bf0d" id="298d584a" />
  <typedef-decl name="ffk_host_function" type-id="c5c76c9c" id="5e14c07d" />
  <typedef-decl name="ffk_int8_gemv_args" type-id="11972926" id="f69824bf" />
  <typedef-decl name="ffk_isa" type-id="deb89889" id="dca64555" />
  <typedef-decl name="ffk_layout" type-id="bb39d708" id="c458b68c" />
  <typedef-decl name="ffk_linear_desc" type-id="c5a83b82" id="c967fa85" />
  <typedef-decl name="ffk_memory" type-id="bb9e5079" id="4460f3dd" />
  <typedef-decl name="ffk_moe_desc" type-id="d36bbf6a" id="3c69c013" />
  <typedef-decl name="ffk_op" type-id="4a8c9d00" id="a6e71c95" />
  <typedef-decl name="ffk_op_info" type-id="6a7dbdfd" id="1bfd333e" />
  <typedef-decl name="ffk_op_options" type-id="d5e0d69d" id="f2613430" />
  <typedef-decl name="ffk_parallel_for" type-id="2cbe96ed" id="0d3a865d" />
  <typedef-decl name="ffk_plan_info" type-id="d977e685" id="25873f0a" />
  <typedef-decl name="ffk_quantization" type-id="74f7c226" id="f22d76fb" />
  <typedef-decl name="ffk_rms_norm" type-id="bb572446" id="8685d5cb" />
  <typedef-decl name="ffk_routing" type-id="ad998217" id="e20b0df4" />
  <typedef-decl name="ffk_scales" type-id="c9bece24" id="8a9245e1" />
  <typedef-decl name="ffk_scoring" type-id="5e2a273f" id="c9275cf3" />
  <typedef-decl name="ffk_status" type-id="2a77b0c0" id="8b310cdc" />
  <typedef-decl name="ffk_storage" type-id="f51d1f0b" id="ca2cf657" />
  <typedef-decl name="ffk_stream" type-id="c9bfe53f" id="4f6642ca" />
  <typedef-decl name="ffk_support" type-id="625769ad" id="b219e1f1" />
  <typedef-decl name="ffk_tune_result" type-id="6da1160b" id="eb9faf38" />
  <typedef-decl name="ffk_tune_source" type-id="b1ec48f8" id="be976984" />
  <typedef-decl name="ffk_tuning_counts" type-id="30b9c83f" id="e6108344" />
  <typedef-decl name="ffk_type" type-id="b0a9a91e" id="4a24a842" />
  <typedef-decl name="ffk_type_info" type-id="2a00b0b4" id="253fc443" />
  <typedef-decl name="ffk_view" type-id="3adec80a" id="277ed1bb" />
  <typedef-decl name="ffk_weights" type-id="26f87698" id="8107066b" />
  <typedef-decl name="ffk_zero_form" type-id="27152fa3" id="b029c54f" />
  <typedef-decl name="ffk_zero_points" type-id="b6fbe88d" id="6c68ecbe" />
  <typedef-decl name="int32_t" type-id="33f57a65" id="3ff5601b" />
  <typedef-decl name="int64_t" type-id="0c9942d2" id="9da381c4" />
  <typedef-decl name="size_t" type-id="f0981eeb" id="b59d7dce" />
 </abi-instr>
</abi-corpus>
