"""Trains a small network on scikit-learn's digits. It knows nothing of Tunery."""

import argparse

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--nesterov", action="store_true")
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(images / 16, labels, random_state=0)
model = MLPClassifier(
    (args.width,),
    solver="sgd",
    learning_rate_init=args.lr,
    nesterovs_momentum=args.nesterov,
    random_state=0,
)
for epoch in range(1, args.epochs + 1):
    model.partial_fit(x_train, y_train, classes=range(10))
    loss = log_loss(y_test, model.predict_proba(x_test))
    print(f"epoch {epoch}: loss={loss:.4f} accuracy={model.score(x_test, y_test):.4f}")
