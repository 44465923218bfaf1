"""Tuning XGBoost on scikit-learn's breast cancer data, with two kinds of early stopping.

ASHA stops a trial whose validation loss trails the others', and XGBoost stops one whose loss no
longer falls. Needs `pip install 'tunery[xgboost]' scikit-learn`.
"""

import argparse
from typing import Any

import xgboost
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from tunery import tune
from tunery.tune.integration.xgboost import TuneReportCheckpointCallback
from tunery.tune.schedulers import ASHAScheduler

MOST_ROUNDS = 200
SPACE = {
    "objective": "binary:logistic",
    "eval_metric": "logloss",
    "nthread": 1,
    "eta": tune.loguniform(0.01, 0.5),
    "max_depth": tune.randint(1, 8),
    "min_child_weight": tune.loguniform(0.5, 20),
    "subsample": tune.uniform(0.5, 1),
}


def train(config: dict[str, Any], features: Any, labels: Any) -> None:
    x, x_valid, y, y_valid = train_test_split(features, labels, random_state=0)
    xgboost.train(
        config,
        xgboost.DMatrix(x, y),
        num_boost_round=MOST_ROUNDS,
        evals=[(xgboost.DMatrix(x_valid, y_valid), "valid")],
        early_stopping_rounds=10,
        verbose_eval=False,
        callbacks=[
            TuneReportCheckpointCallback({"loss": "valid-logloss"}, frequency=10)
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=32)
    samples = parser.parse_args().samples

    data = load_breast_cancer(return_X_y=True)
    x, x_test, y, y_test = train_test_split(*data, random_state=0)
    results = tune.Tuner(
        tune.with_parameters(train, features=x, labels=y),
        param_space=SPACE,
        tune_config=tune.TuneConfig(
            metric="loss",
            mode="min",
            num_samples=samples,
            # Its rungs fall on rounds that are saved, so every trial leaves a model.
            scheduler=ASHAScheduler(max_t=MOST_ROUNDS, grace_period=10),
            seed=0,
        ),
        run_config=tune.RunConfig(
            checkpoint_config=tune.CheckpointConfig(num_to_keep=1)
        ),
    ).fit()

    best = results.get_best_result()
    model = TuneReportCheckpointCallback.get_model(best.checkpoint)
    accuracy = ((model.predict(xgboost.DMatrix(x_test)) > 0.5) == y_test).mean()
    rounds = sum(result.metrics["training_iteration"] for result in results)
    print(f"Rounds trained: {rounds} of {samples * MOST_ROUNDS}")
    print(f"Accuracy on held-out data: {accuracy:.3f}")


if __name__ == "__main__":
    main()
