"""Decisions when mistakes differ in cost: a missed cancer counts as 1000 false alarms.

The loss matrix is from M. Chiarandini's DM825 lecture 5 (University of Southern Denmark). The
patients are simulated. Writes cancer_decisions.png.
"""

import numpy as np
from matplotlib.figure import Figure

import tinygrad_edu as tg
from tinygrad_edu.tables import Table

CANCER, NORMAL = 0, 1
L = np.array([[0, 1000], [1, 0]])  # rows: the truth; columns: the decision

# Two measurements per patient. One patient in ten has cancer.
X, t = tg.data.blobs([400, 3600], centers=[(2.5, 2), (0, 0)], seed=0)
X_train, X_test, t_train, t_test = tg.data.split(X, t, fractions=0.5, stratify=t, seed=0)

# Inference: two ways to p(class | x).
generative = tg.decision.GaussianClassifier(covariance="shared").fit(X_train, t_train)
discriminative = tg.nn.MLP([2, 2], output="softmax", seed=0)
tg.fit(discriminative, X_train, t_train, epochs=500)
posteriors = {
    "generative": generative.predict_proba(X_test),
    "discriminative": discriminative.predict(X_test),
}

# Decision: the same posteriors serve any costs. With L, a risk above 1/1001 means "cancer".
rows = []
for model, p in posteriors.items():
    for rule, loss_matrix in ("fewest mistakes", None), ("least expected loss", L):
        said = tg.decision.decide(p, loss_matrix).classes
        counts = tg.metrics.confusion_matrix(t_test, said).counts  # rows: what was said
        missed, alarms = counts[NORMAL, CANCER], counts[CANCER, NORMAL]
        rows.append([model, rule, missed, alarms, f"{L[t_test, said].mean():.2f}"])
print(Table(["model", "rule", "missed cancers", "false alarms", "loss per patient"], rows))

# The reject option: leave the doubtful cases to a doctor.
rows = []
for threshold in 0.5, 0.9, 0.99:
    decision = tg.decision.decide(posteriors["generative"], reject_threshold=threshold)
    kept = ~decision.rejected
    accuracy = tg.metrics.accuracy(t_test[kept], decision.classes[kept])
    rows.append([threshold, decision.rejected.sum(), f"{accuracy:.3f}"])
print()
print(Table(["threshold", "rejected", "accuracy on the rest"], rows))

figure = Figure(figsize=(13, 4), layout="constrained")
rules = {
    "Fewest mistakes": {},
    "Least expected loss": {"loss_matrix": L},
    "Reject at 0.99": {"reject_threshold": 0.99},
}
names = np.array(["cancer", "normal"])
for ax, (title, rule) in zip(figure.subplots(1, 3), rules.items(), strict=True):
    tg.viz.plot_decision_regions(discriminative, X_test[::4], names[t_test[::4]], ax, **rule)
    ax.set_title(title)
figure.savefig("cancer_decisions.png")
