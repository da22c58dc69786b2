"""Super learners (van der Laan, Polley and Hubbard 2007) for the propensity, the outcome and the CATE.

Honest forests underfit when there are many features. Their error confounds the ATE and counts as variation, so they
are stacked with boosted trees and linear models. The weights come from held-out predictions.
"""
