"""The publications that the methods paragraph may cite, by their in-text citation."""

REFERENCES = {
    "Athey et al. 2019": (
        "Athey S, Tibshirani J, Wager S (2019). Generalized random forests. Annals of Statistics 47(2)."
    ),
    "Belloni et al. 2014": (
        "Belloni A, Chernozhukov V, Hansen C (2014). Inference on treatment effects after selection among "
        "high-dimensional controls. Review of Economic Studies 81(2)."
    ),
    "Chernozhukov et al. 2017": (
        "Chernozhukov V, Demirer M, Duflo E, Fernández-Val I (2017). Generic machine learning inference on "
        "heterogeneous treatment effects in randomized experiments. arXiv:1712.04802."
    ),
    "Crump et al. 2009": (
        "Crump RK, Hotz VJ, Imbens GW, Mitnik OA (2009). Dealing with limited overlap in estimation of average "
        "treatment effects. Biometrika 96(1)."
    ),
    "Fan and Park 2010": (
        "Fan Y, Park SS (2010). Sharp bounds on the distribution of treatment effects and their statistical inference. "
        "Econometric Theory 26(3)."
    ),
    "Ji et al. 2023": (
        "Ji W, Lei L, Spector A (2023). Model-agnostic covariate-assisted inference on partially identified causal "
        "effects. arXiv:2310.08115."
    ),
    "Kallus 2022": (
        "Kallus N (2022). What's the harm? Sharp bounds on the fraction negatively affected by treatment. Advances in "
        "Neural Information Processing Systems 35."
    ),
    "Lei and Candès 2021": (
        "Lei L, Candès EJ (2021). Conformal inference of counterfactuals and individual treatment effects. Journal of "
        "the Royal Statistical Society, Series B 83(5)."
    ),
    "Nie and Wager 2021": (
        "Nie X, Wager S (2021). Quasi-oracle estimation of heterogeneous treatment effects. Biometrika 108(2)."
    ),
    "Post et al. 2024": (
        "Post RAJ, Petkovic M, van den Heuvel IL, van den Heuvel ER (2024). Flexible machine learning estimation of "
        "conditional average treatment effects: a blessing and a curse. Epidemiology 35(1). arXiv:2210.16547."
    ),
    "Robins and Finkelstein 2000": (
        "Robins JM, Finkelstein DM (2000). Correcting for noncompliance and dependent censoring in an AIDS clinical "
        "trial with inverse probability of censoring weighted (IPCW) log-rank tests. Biometrics 56(3)."
    ),
    "Robins et al. 1994": (
        "Robins JM, Rotnitzky A, Zhao LP (1994). Estimation of regression coefficients when some regressors are not "
        "always observed. Journal of the American Statistical Association 89(427)."
    ),
    "van der Laan et al. 2007": (
        "van der Laan MJ, Polley EC, Hubbard AE (2007). Super learner. Statistical Applications in Genetics and "
        "Molecular Biology 6(1)."
    ),
    "Yadlowsky et al. 2025": (
        "Yadlowsky S, Fleming S, Shah N, Brunskill E, Wager S (2025). Evaluating treatment prioritization rules via "
        "rank-weighted average treatment effects. Journal of the American Statistical Association 120(549)."
    ),
}


def list_cited_references(text: str) -> list[str]:
    """Return the references that `text` cites, in alphabetical order."""
    return [reference for citation, reference in REFERENCES.items() if citation in text]
