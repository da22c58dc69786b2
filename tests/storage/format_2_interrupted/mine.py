from sklearn.linear_model import Ridge


def estimate(data, scale):
    treated = data.treatment == 1
    difference = data.outcome[treated].mean() - data.outcome[~treated].mean()
    cate = difference + scale * data.features[:, 0]
    return {"cate": cate, "effects": cate}


def build_model(alpha):
    return Ridge(alpha=alpha)
