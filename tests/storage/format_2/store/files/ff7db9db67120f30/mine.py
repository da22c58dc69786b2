def estimate(data):
    treated = data.treatment == 1
    return {"ate": data.outcome[treated].mean() - data.outcome[~treated].mean()}
