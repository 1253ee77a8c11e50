data {
  vector[3] alpha;
  vector[3] y;
}
parameters {
  real<lower=0> sigma;
  simplex[3] shares;
}
model {
  sigma ~ normal(0, 1) T[0, ];
  shares ~ dirichlet(alpha);
  y ~ normal(shares, sigma);
}
