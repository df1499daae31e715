// The residuals and the leverages of a least-squares fit, as a textbook prints them. With the hat
// matrix H = X G X', where G is the inverse of X'X, they are (I - H) y and the diagonal of H.
func.func @main(%X: tensor<1000x16xf32>, %G: tensor<16x16xf32>, %y: tensor<1000xf32>)
    -> (tensor<1000xf32>, tensor<1000xf32>) {
  %XG = stablehlo.dot_general %X, %G, contracting_dims = [1] x [0]
      : (tensor<1000x16xf32>, tensor<16x16xf32>) -> tensor<1000x16xf32>
  %H = stablehlo.dot_general %XG, %X, contracting_dims = [1] x [1]
      : (tensor<1000x16xf32>, tensor<1000x16xf32>) -> tensor<1000x1000xf32>

  %i = stablehlo.iota dim = 0 : tensor<1000x1000xi32>
  %j = stablehlo.iota dim = 1 : tensor<1000x1000xi32>
  %on_diagonal = stablehlo.compare EQ, %i, %j
      : (tensor<1000x1000xi32>, tensor<1000x1000xi32>) -> tensor<1000x1000xi1>
  %I = stablehlo.convert %on_diagonal : (tensor<1000x1000xi1>) -> tensor<1000x1000xf32>
  %M = stablehlo.subtract %I, %H : tensor<1000x1000xf32>
  %residuals = stablehlo.dot_general %M, %y, contracting_dims = [1] x [0]
      : (tensor<1000x1000xf32>, tensor<1000xf32>) -> tensor<1000xf32>

  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %zeros = stablehlo.constant dense<0.0> : tensor<1000x1000xf32>
  %kept = stablehlo.select %on_diagonal, %H, %zeros : tensor<1000x1000xi1>, tensor<1000x1000xf32>
  %leverages = stablehlo.reduce(%kept init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<1000x1000xf32>, tensor<f32>) -> tensor<1000xf32>
  return %residuals, %leverages : tensor<1000xf32>, tensor<1000xf32>
}
