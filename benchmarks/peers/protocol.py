"""What the peers share: the tables' protocols, their folds, and the hand-written Keras model."""

import pandas as pd
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import StandardScaler

PROTOCOLS = {
    "abalone": {"target": "Age", "test_size": 0.2, "batch_size": 16, "loss": "mse", "metric": "mae"},
    "hr": {"target": "left", "test_size": 0.25, "batch_size": 64, "loss": "binary_crossentropy", "metric": "accuracy"},
}


def load(task, path):
    """The four scaled folds, and the training and test rows scaled as one more."""
    protocol, table = PROTOCOLS[task], pd.read_csv(path)
    y = table.pop(protocol["target"]).to_numpy("float32")
    x = pd.get_dummies(table).to_numpy("float32")
    x, test_x, y, test_y = train_test_split(x, y, test_size=protocol["test_size"], random_state=0)
    folds = [scaled(x[a], y[a], x[b], y[b]) for a, b in KFold(4, shuffle=True, random_state=0).split(x)]
    return folds, scaled(x, y, test_x, test_y)


def scaled(x, y, held_x, held_y):
    scaler = StandardScaler().fit(x)
    return scaler.transform(x), y, scaler.transform(held_x), held_y


def keras_model(task, widths=(64, 64), rate=1e-3, **options):
    import keras

    hidden = [keras.layers.Dense(width, activation="relu") for width in widths]
    model = keras.Sequential([*hidden, keras.layers.Dense(1, activation="sigmoid" if task == "hr" else None)])
    optimizer = keras.optimizers.Adam(1e-4) if task == "hr" else keras.optimizers.RMSprop(rate)
    model.compile(optimizer, PROTOCOLS[task]["loss"], metrics=[PROTOCOLS[task]["metric"]], **options)
    return model


def keras_curve(task, model, fold, epochs, **options):
    x, y, held_x, held_y = fold
    batch_size = PROTOCOLS[task]["batch_size"]
    fitted = model.fit(x, y, batch_size, epochs, verbose=0, validation_data=(held_x, held_y), **options)
    return fitted.history[f"val_{PROTOCOLS[task]['metric']}"]


def mlp(widths=(64, 64), rate=1e-3):
    from sklearn.neural_network import MLPRegressor

    return MLPRegressor(hidden_layer_sizes=widths, batch_size=16, learning_rate_init=rate, alpha=0, random_state=0)


def mlp_curve(model, fold, epochs):
    x, y, held_x, held_y = fold
    return [abs(model.partial_fit(x, y).predict(held_x) - held_y).mean() for _ in range(epochs)]
