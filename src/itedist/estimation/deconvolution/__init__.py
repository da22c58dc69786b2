"""The posterior distribution of the deviation D = ITE − CATE, by deconvolution (Post and van den Heuvel 2025).

If the effect is independent of the untreated outcome, the treated residuals are distributed as the untreated residuals
plus D. D has a Gaussian mixture prior, and sequential Monte Carlo samples its posterior.
"""
