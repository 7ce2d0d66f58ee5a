# The one source of every operator's schema, in ExecuTorch's format. The functional form of an
# operator is its `.out` form without the keyword-only tensors.
#
# Each operator takes its tensors, one block of six qparams per tensor, a block for the result,
# then ATen's remaining arguments. A block with no scale is float.

- func: >-
    fused_quant::convolution.out(Tensor inp, Tensor weight, Tensor? bias,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? weight_scale, Tensor? weight_zero_point, ScalarType weight_dtype, int weight_quant_min, int weight_quant_max, int? weight_axis,
    Tensor? bias_scale, Tensor? bias_zero_point, ScalarType bias_dtype, int bias_quant_min, int bias_quant_max, int? bias_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    int[] stride, int[] padding, int[] dilation, int groups,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::convolution_out"}]

# Shapes are literally [N, *spatial, C], and weights [C_out, *kernel, C_in / groups].
- func: >-
    fused_quant::convolution_channels_last.out(Tensor inp, Tensor weight, Tensor? bias,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? weight_scale, Tensor? weight_zero_point, ScalarType weight_dtype, int weight_quant_min, int weight_quant_max, int? weight_axis,
    Tensor? bias_scale, Tensor? bias_zero_point, ScalarType bias_dtype, int bias_quant_min, int bias_quant_max, int? bias_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    int[] stride, int[] padding, int[] dilation, int groups,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::convolution_channels_last_out"}]

- func: >-
    fused_quant::convolution_transposed.out(Tensor inp, Tensor weight, Tensor? bias,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? weight_scale, Tensor? weight_zero_point, ScalarType weight_dtype, int weight_quant_min, int weight_quant_max, int? weight_axis,
    Tensor? bias_scale, Tensor? bias_zero_point, ScalarType bias_dtype, int bias_quant_min, int bias_quant_max, int? bias_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    int[] stride, int[] padding, int[] output_padding, int[] dilation, int groups,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::convolution_transposed_out"}]

- func: >-
    fused_quant::linear.out(Tensor inp, Tensor weight, Tensor? bias,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? weight_scale, Tensor? weight_zero_point, ScalarType weight_dtype, int weight_quant_min, int weight_quant_max, int? weight_axis,
    Tensor? bias_scale, Tensor? bias_zero_point, ScalarType bias_dtype, int bias_quant_min, int bias_quant_max, int? bias_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::linear_out"}]

- func: >-
    fused_quant::bmm.out(Tensor inp, Tensor other,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? other_scale, Tensor? other_zero_point, ScalarType other_dtype, int other_quant_min, int other_quant_max, int? other_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::bmm_out"}]

- func: >-
    fused_quant::add.out(Tensor inp, Tensor other,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? other_scale, Tensor? other_zero_point, ScalarType other_dtype, int other_quant_min, int other_quant_max, int? other_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    float alpha,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::add_out"}]

- func: >-
    fused_quant::mul.out(Tensor inp, Tensor other,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? other_scale, Tensor? other_zero_point, ScalarType other_dtype, int other_quant_min, int other_quant_max, int? other_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::mul_out"}]

- func: >-
    fused_quant::relu.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::relu_out"}]

- func: >-
    fused_quant::hardswish.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::hardswish_out"}]

# table[i] is the function's value at the i-th smallest stored value: 256 or 65536 entries.
- func: >-
    fused_quant::lookup_table.out(Tensor inp, Tensor table,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? table_scale, Tensor? table_zero_point, ScalarType table_dtype, int table_quant_min, int table_quant_max, int? table_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::lookup_table_out"}]

- func: >-
    fused_quant::quantize.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::quantize_out"}]

- func: >-
    fused_quant::dequantize.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::dequantize_out"}]

- func: >-
    fused_quant::requantize.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::requantize_out"}]

- func: >-
    fused_quant::max_pool2d.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    int[] kernel_size, int[] stride, int[] padding, int[] dilation, bool ceil_mode,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::max_pool2d_out"}]

- func: >-
    fused_quant::max_pool3d.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    int[] kernel_size, int[] stride, int[] padding, int[] dilation, bool ceil_mode,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::max_pool3d_out"}]

- func: >-
    fused_quant::max_pool2d_with_indices.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    int[] kernel_size, int[] stride, int[] padding, int[] dilation, bool ceil_mode,
    *, Tensor(a!) out, Tensor(b!) indices) -> (Tensor(a!), Tensor(b!))
  kernels: [{arg_meta: null, kernel_name: "fused_quant::max_pool2d_with_indices_out"}]

- func: >-
    fused_quant::max_unpool2d.out(Tensor inp, Tensor indices,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    SymInt[] output_size,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::max_unpool2d_out"}]

- func: >-
    fused_quant::avg_pool2d.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    int[] kernel_size, int[] stride, int[] padding, bool ceil_mode, bool count_include_pad, int? divisor_override,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::avg_pool2d_out"}]

- func: >-
    fused_quant::avg_pool3d.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    int[] kernel_size, int[] stride, int[] padding, bool ceil_mode, bool count_include_pad, int? divisor_override,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::avg_pool3d_out"}]

- func: >-
    fused_quant::adaptive_avg_pool2d.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    SymInt[] output_size,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::adaptive_avg_pool2d_out"}]

- func: >-
    fused_quant::adaptive_avg_pool3d.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    SymInt[] output_size,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::adaptive_avg_pool3d_out"}]

- func: >-
    fused_quant::upsample_nearest2d.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    SymInt[]? output_size, float[]? scale_factors,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::upsample_nearest2d_out"}]

- func: >-
    fused_quant::upsample_nearest3d.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    SymInt[]? output_size, float[]? scale_factors,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::upsample_nearest3d_out"}]

- func: >-
    fused_quant::upsample_bilinear2d.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    SymInt[]? output_size, bool align_corners, float[]? scale_factors,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::upsample_bilinear2d_out"}]

# inp_scale and inp_zero_point have one element, or one per tensor, and inp_axis is None.
- func: >-
    fused_quant::cat.out(Tensor[] tensors,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    int dim,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::cat_out"}]

# mode is constant, reflect, replicate or circular; value is a real number.
- func: >-
    fused_quant::pad.out(Tensor inp,
    Tensor? inp_scale, Tensor? inp_zero_point, ScalarType inp_dtype, int inp_quant_min, int inp_quant_max, int? inp_axis,
    Tensor? out_scale, Tensor? out_zero_point, ScalarType out_dtype, int out_quant_min, int out_quant_max, int? out_axis,
    SymInt[] pad, str mode, float value,
    *, Tensor(a!) out) -> Tensor(a!)
  kernels: [{arg_meta: null, kernel_name: "fused_quant::pad_out"}]
