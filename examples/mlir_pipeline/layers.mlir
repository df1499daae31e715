// Two dense layers, each with a bias and a ReLU.
#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>

func.func @layers(%x: tensor<64x128xf32>, %w1: tensor<128x256xf32>, %b1: tensor<256xf32>,
                  %w2: tensor<256x96xf32>, %b2: tensor<96xf32>) -> tensor<64x96xf32> {
  %zero = arith.constant 0.0 : f32
  %e1 = tensor.empty() : tensor<64x256xf32>
  %z1 = linalg.fill ins(%zero : f32) outs(%e1 : tensor<64x256xf32>) -> tensor<64x256xf32>
  %p1 = linalg.matmul ins(%x, %w1 : tensor<64x128xf32>, tensor<128x256xf32>)
      outs(%z1 : tensor<64x256xf32>) -> tensor<64x256xf32>
  %y1 = linalg.generic {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%p1, %b1 : tensor<64x256xf32>, tensor<256xf32>) outs(%e1 : tensor<64x256xf32>) {
  ^bb0(%product: f32, %bias: f32, %out: f32):
    %sum = arith.addf %product, %bias : f32
    %rectified = arith.maximumf %sum, %zero : f32
    linalg.yield %rectified : f32
  } -> tensor<64x256xf32>
  %e2 = tensor.empty() : tensor<64x96xf32>
  %z2 = linalg.fill ins(%zero : f32) outs(%e2 : tensor<64x96xf32>) -> tensor<64x96xf32>
  %p2 = linalg.matmul ins(%y1, %w2 : tensor<64x256xf32>, tensor<256x96xf32>)
      outs(%z2 : tensor<64x96xf32>) -> tensor<64x96xf32>
  %y2 = linalg.generic {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%p2, %b2 : tensor<64x96xf32>, tensor<96xf32>) outs(%e2 : tensor<64x96xf32>) {
  ^bb0(%product: f32, %bias: f32, %out: f32):
    %sum = arith.addf %product, %bias : f32
    %rectified = arith.maximumf %sum, %zero : f32
    linalg.yield %rectified : f32
  } -> tensor<64x96xf32>
  return %y2 : tensor<64x96xf32>
}
