U = "unbroadcast"


L = "lookup_backward"


N = "linear_backward"


G = "numerical_gradient"


M = "mlp_backward"
