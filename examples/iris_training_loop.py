"""A training loop written by hand, on Fisher's iris data. It needs scikit-learn for the data.

`tg.fit` does all of this in one call. Here each step is in plain sight.
"""

import numpy as np
from sklearn.datasets import load_iris

import tinygrad_edu as tg

iris = load_iris()
X_train, X_test, t_train, t_test = tg.data.split(
    iris.data, iris.target, stratify=iris.target, seed=0
)
scaler = tg.data.StandardScaler().fit(X_train)  # the test data must have no say in the scaling
X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)

net = tg.nn.MLP([4, 8, 3], hidden="tanh", output="softmax", seed=0)
optimizer = tg.optim.SGD(net.parameters(), lr=0.05, momentum=0.9)
rng = np.random.default_rng(0)
BATCH_SIZE = 16

for epoch in range(1, 51):
    order, total = rng.permutation(len(X_train)), 0.0
    for start in range(0, len(order), BATCH_SIZE):
        batch = order[start : start + BATCH_SIZE]
        y = net(X_train[batch])  # forward
        loss = tg.nn.cross_entropy(y, t_train[batch], reduction="mean")
        loss.backward()  # the deltas, and from them each weight's gradient
        optimizer.step()  # move against the gradient
        total += loss.item() * len(batch)
    if epoch % 10 == 0:
        print(f"epoch {epoch}: loss {total / len(order):.3f}")

gold = iris.target_names[t_test]
predicted = iris.target_names[net.predict(X_test).argmax(axis=1)]
print(f"\nTest accuracy: {tg.metrics.accuracy(gold, predicted):.3f}")
print(tg.metrics.confusion_matrix(gold, predicted))
