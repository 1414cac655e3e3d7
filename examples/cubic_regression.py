"""Regression on a noisy x³ − 25x + 15: fixed basis functions against a hidden layer's learned ones.

The task is from IN3050/IN4050 at the University of Oslo. Writes cubic_regression.png.
"""

import numpy as np
from matplotlib.figure import Figure

import tinygrad_edu as tg
from tinygrad_edu.tables import Table

X, t = tg.data.noisy_cubic(noise=5, seed=0)
target_scaler = tg.data.StandardScaler().fit(t)  # targets up to 70 would need huge weights

models = {  # the features, and the hidden layers on top of them
    "line": (X, []),
    "polynomial basis": (tg.data.polynomial_basis(X, degree=3), []),
    "Gaussian basis": (tg.data.gaussian_basis(X, np.linspace(-6, 6, 7), width=2), []),
    "1-3-1 network": (X, [3]),
}

figure = Figure(figsize=(7, 4.5), layout="constrained")
ax = figure.subplots()
ax.plot(X, t, ".", color="gray", label="data")
rows = []
for name, (features, hidden) in models.items():
    phi = tg.data.StandardScaler().fit_transform(features)
    net = tg.nn.MLP([phi.shape[1], *hidden, 1], seed=0)
    epochs = 50_000 if hidden else 1000
    tg.fit(net, phi, target_scaler.transform(t), lr=0.1, momentum=0.9, epochs=epochs)
    y = target_scaler.inverse_transform(net.predict(phi))

    # Seen as the means of Gaussians, the predictions also tell how noisy the targets are.
    beta = tg.decision.beta_ml(y, t)
    nll = tg.nn.gaussian_nll(y, t, precision=beta, reduction="mean")
    rows.append([name, f"{1 / beta:.1f}", f"{beta:.4f}", f"{beta**-0.5:.1f}", f"{nll:.2f}"])
    ax.plot(X, y, label=name)

header = ["model", "mean squared error", "β_ML", "noise std", "−log-likelihood per item"]
print(Table(header, rows, note="The data were made with a noise std of 5."))
ax.set(xlabel="x", ylabel="t")
ax.legend()
figure.savefig("cubic_regression.png")
