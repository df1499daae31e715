module @jit_f attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<128x384xf32>, %arg1: tensor<384x384xf32>, %arg2: tensor<384x384xf32>, %arg3: tensor<384x384xf32>, %arg4: tensor<384x384xf32>, %arg5: tensor<384xf32>, %arg6: tensor<384xf32>, %arg7: tensor<384x1536xf32>, %arg8: tensor<1536xf32>, %arg9: tensor<1536x384xf32>, %arg10: tensor<384xf32>, %arg11: tensor<384xf32>) -> (tensor<128x384xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<128x384xf32>, tensor<384x384xf32>) -> tensor<128x384xf32>
    %1 = stablehlo.reshape %0 : (tensor<128x384xf32>) -> tensor<128x12x32xf32>
    %2 = stablehlo.transpose %1, dims = [1, 0, 2] : (tensor<128x12x32xf32>) -> tensor<12x128x32xf32>
    %3 = stablehlo.dot_general %arg0, %arg2, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<128x384xf32>, tensor<384x384xf32>) -> tensor<128x384xf32>
    %4 = stablehlo.reshape %3 : (tensor<128x384xf32>) -> tensor<128x12x32xf32>
    %5 = stablehlo.transpose %4, dims = [1, 0, 2] : (tensor<128x12x32xf32>) -> tensor<12x128x32xf32>
    %6 = stablehlo.dot_general %arg0, %arg3, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<128x384xf32>, tensor<384x384xf32>) -> tensor<128x384xf32>
    %7 = stablehlo.reshape %6 : (tensor<128x384xf32>) -> tensor<128x12x32xf32>
    %8 = stablehlo.transpose %7, dims = [1, 0, 2] : (tensor<128x12x32xf32>) -> tensor<12x128x32xf32>
    %9 = stablehlo.transpose %5, dims = [0, 2, 1] : (tensor<12x128x32xf32>) -> tensor<12x32x128xf32>
    %10 = stablehlo.dot_general %2, %9, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<12x128x32xf32>, tensor<12x32x128xf32>) -> tensor<12x128x128xf32>
    %cst = stablehlo.constant dense<5.65685415> : tensor<f32>
    %11 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<12x128x128xf32>
    %12 = stablehlo.divide %10, %11 : tensor<12x128x128xf32>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %13 = stablehlo.reduce(%12 init: %cst_0) applies stablehlo.maximum across dimensions = [2] : (tensor<12x128x128xf32>, tensor<f32>) -> tensor<12x128xf32>
    %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<12x128xf32>
    %15 = stablehlo.maximum %14, %13 : tensor<12x128xf32>
    %16 = stablehlo.broadcast_in_dim %15, dims = [0, 1] : (tensor<12x128xf32>) -> tensor<12x128x1xf32>
    %17 = stablehlo.broadcast_in_dim %16, dims = [0, 1, 2] : (tensor<12x128x1xf32>) -> tensor<12x128x128xf32>
    %18 = stablehlo.subtract %12, %17 : tensor<12x128x128xf32>
    %19 = stablehlo.exponential %18 : tensor<12x128x128xf32>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %20 = stablehlo.reduce(%19 init: %cst_2) applies stablehlo.add across dimensions = [2] : (tensor<12x128x128xf32>, tensor<f32>) -> tensor<12x128xf32>
    %21 = stablehlo.broadcast_in_dim %20, dims = [0, 1] : (tensor<12x128xf32>) -> tensor<12x128x1xf32>
    %22 = stablehlo.broadcast_in_dim %21, dims = [0, 1, 2] : (tensor<12x128x1xf32>) -> tensor<12x128x128xf32>
    %23 = stablehlo.divide %19, %22 : tensor<12x128x128xf32>
    %24 = stablehlo.dot_general %23, %8, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<12x128x128xf32>, tensor<12x128x32xf32>) -> tensor<12x128x32xf32>
    %25 = stablehlo.transpose %24, dims = [1, 0, 2] : (tensor<12x128x32xf32>) -> tensor<128x12x32xf32>
    %26 = stablehlo.reshape %25 : (tensor<128x12x32xf32>) -> tensor<128x384xf32>
    %27 = stablehlo.dot_general %26, %arg4, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<128x384xf32>, tensor<384x384xf32>) -> tensor<128x384xf32>
    %28 = stablehlo.add %arg0, %27 : tensor<128x384xf32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %29 = stablehlo.reduce(%28 init: %cst_3) applies stablehlo.add across dimensions = [1] : (tensor<128x384xf32>, tensor<f32>) -> tensor<128xf32>
    %30 = stablehlo.broadcast_in_dim %29, dims = [0] : (tensor<128xf32>) -> tensor<128x1xf32>
    %cst_4 = stablehlo.constant dense<3.840000e+02> : tensor<f32>
    %31 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<128x1xf32>
    %32 = stablehlo.divide %30, %31 : tensor<128x1xf32>
    %33 = stablehlo.broadcast_in_dim %32, dims = [0, 1] : (tensor<128x1xf32>) -> tensor<128x384xf32>
    %34 = stablehlo.subtract %28, %33 : tensor<128x384xf32>
    %35 = stablehlo.multiply %34, %34 : tensor<128x384xf32>
    %cst_5 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %36 = stablehlo.reduce(%35 init: %cst_5) applies stablehlo.add across dimensions = [1] : (tensor<128x384xf32>, tensor<f32>) -> tensor<128xf32>
    %37 = stablehlo.broadcast_in_dim %36, dims = [0] : (tensor<128xf32>) -> tensor<128x1xf32>
    %cst_6 = stablehlo.constant dense<3.840000e+02> : tensor<f32>
    %38 = stablehlo.broadcast_in_dim %cst_6, dims = [] : (tensor<f32>) -> tensor<128x1xf32>
    %39 = stablehlo.divide %37, %38 : tensor<128x1xf32>
    %cst_7 = stablehlo.constant dense<9.99999974E-6> : tensor<f32>
    %40 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<128x1xf32>
    %41 = stablehlo.add %39, %40 : tensor<128x1xf32>
    %42 = stablehlo.rsqrt %41 : tensor<128x1xf32>
    %43 = stablehlo.broadcast_in_dim %42, dims = [0, 1] : (tensor<128x1xf32>) -> tensor<128x384xf32>
    %44 = stablehlo.multiply %34, %43 : tensor<128x384xf32>
    %45 = stablehlo.broadcast_in_dim %arg5, dims = [1] : (tensor<384xf32>) -> tensor<1x384xf32>
    %46 = stablehlo.broadcast_in_dim %45, dims = [0, 1] : (tensor<1x384xf32>) -> tensor<128x384xf32>
    %47 = stablehlo.multiply %44, %46 : tensor<128x384xf32>
    %48 = stablehlo.broadcast_in_dim %arg6, dims = [1] : (tensor<384xf32>) -> tensor<1x384xf32>
    %49 = stablehlo.broadcast_in_dim %48, dims = [0, 1] : (tensor<1x384xf32>) -> tensor<128x384xf32>
    %50 = stablehlo.add %47, %49 : tensor<128x384xf32>
    %51 = stablehlo.dot_general %50, %arg7, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<128x384xf32>, tensor<384x1536xf32>) -> tensor<128x1536xf32>
    %52 = stablehlo.broadcast_in_dim %arg8, dims = [1] : (tensor<1536xf32>) -> tensor<1x1536xf32>
    %53 = stablehlo.broadcast_in_dim %52, dims = [0, 1] : (tensor<1x1536xf32>) -> tensor<128x1536xf32>
    %54 = stablehlo.add %51, %53 : tensor<128x1536xf32>
    %55 = stablehlo.multiply %54, %54 : tensor<128x1536xf32>
    %56 = stablehlo.multiply %55, %54 : tensor<128x1536xf32>
    %cst_8 = stablehlo.constant dense<4.471500e-02> : tensor<f32>
    %57 = stablehlo.broadcast_in_dim %cst_8, dims = [] : (tensor<f32>) -> tensor<128x1536xf32>
    %58 = stablehlo.multiply %57, %56 : tensor<128x1536xf32>
    %59 = stablehlo.add %54, %58 : tensor<128x1536xf32>
    %cst_9 = stablehlo.constant dense<0.797884583> : tensor<f32>
    %60 = stablehlo.broadcast_in_dim %cst_9, dims = [] : (tensor<f32>) -> tensor<128x1536xf32>
    %61 = stablehlo.multiply %60, %59 : tensor<128x1536xf32>
    %62 = stablehlo.tanh %61 : tensor<128x1536xf32>
    %cst_10 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %63 = stablehlo.broadcast_in_dim %cst_10, dims = [] : (tensor<f32>) -> tensor<128x1536xf32>
    %64 = stablehlo.add %63, %62 : tensor<128x1536xf32>
    %cst_11 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %65 = stablehlo.broadcast_in_dim %cst_11, dims = [] : (tensor<f32>) -> tensor<128x1536xf32>
    %66 = stablehlo.multiply %65, %64 : tensor<128x1536xf32>
    %67 = stablehlo.multiply %54, %66 : tensor<128x1536xf32>
    %68 = stablehlo.dot_general %67, %arg9, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<128x1536xf32>, tensor<1536x384xf32>) -> tensor<128x384xf32>
    %69 = stablehlo.add %50, %68 : tensor<128x384xf32>
    %cst_12 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %70 = stablehlo.reduce(%69 init: %cst_12) applies stablehlo.add across dimensions = [1] : (tensor<128x384xf32>, tensor<f32>) -> tensor<128xf32>
    %71 = stablehlo.broadcast_in_dim %70, dims = [0] : (tensor<128xf32>) -> tensor<128x1xf32>
    %cst_13 = stablehlo.constant dense<3.840000e+02> : tensor<f32>
    %72 = stablehlo.broadcast_in_dim %cst_13, dims = [] : (tensor<f32>) -> tensor<128x1xf32>
    %73 = stablehlo.divide %71, %72 : tensor<128x1xf32>
    %74 = stablehlo.broadcast_in_dim %73, dims = [0, 1] : (tensor<128x1xf32>) -> tensor<128x384xf32>
    %75 = stablehlo.subtract %69, %74 : tensor<128x384xf32>
    %76 = stablehlo.multiply %75, %75 : tensor<128x384xf32>
    %cst_14 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %77 = stablehlo.reduce(%76 init: %cst_14) applies stablehlo.add across dimensions = [1] : (tensor<128x384xf32>, tensor<f32>) -> tensor<128xf32>
    %78 = stablehlo.broadcast_in_dim %77, dims = [0] : (tensor<128xf32>) -> tensor<128x1xf32>
    %cst_15 = stablehlo.constant dense<3.840000e+02> : tensor<f32>
    %79 = stablehlo.broadcast_in_dim %cst_15, dims = [] : (tensor<f32>) -> tensor<128x1xf32>
    %80 = stablehlo.divide %78, %79 : tensor<128x1xf32>
    %cst_16 = stablehlo.constant dense<9.99999974E-6> : tensor<f32>
    %81 = stablehlo.broadcast_in_dim %cst_16, dims = [] : (tensor<f32>) -> tensor<128x1xf32>
    %82 = stablehlo.add %80, %81 : tensor<128x1xf32>
    %83 = stablehlo.rsqrt %82 : tensor<128x1xf32>
    %84 = stablehlo.broadcast_in_dim %83, dims = [0, 1] : (tensor<128x1xf32>) -> tensor<128x384xf32>
    %85 = stablehlo.multiply %75, %84 : tensor<128x384xf32>
    %86 = stablehlo.broadcast_in_dim %arg10, dims = [1] : (tensor<384xf32>) -> tensor<1x384xf32>
    %87 = stablehlo.broadcast_in_dim %86, dims = [0, 1] : (tensor<1x384xf32>) -> tensor<128x384xf32>
    %88 = stablehlo.multiply %85, %87 : tensor<128x384xf32>
    %89 = stablehlo.broadcast_in_dim %arg11, dims = [1] : (tensor<384xf32>) -> tensor<1x384xf32>
    %90 = stablehlo.broadcast_in_dim %89, dims = [0, 1] : (tensor<1x384xf32>) -> tensor<128x384xf32>
    %91 = stablehlo.add %88, %90 : tensor<128x384xf32>
    return %91 : tensor<128x384xf32>
  }
}
