"""Train with plain `model.fit` and an adaptation layer of your own. From this folder:

python custom_layer.py sotu/train.txt.gz sotu/valid.txt.gz model/
lmadapt-export model/ exported/ --import custom_layer
lmadapt-rescore nbest exported/ sotu/test/nbest --segments sotu/test/segments --out rescored/
"""

import sys

import keras

from keras_lmadapt import Corpus, Epoch, Evaluator, LanguageModel, Layout, TrainedModel, fit_topics
from keras_lmadapt.layers import Adaptation


@keras.saving.register_keras_serializable("example")
class ScaleAndShift(Adaptation):
    """The topics scale and shift each of the LSTM's outputs."""

    def build(self, hidden_shape, topics_shape):
        self.steering = keras.layers.Dense(2 * hidden_shape[-1], kernel_initializer="zeros")
        self.steering.build(topics_shape)

    def call(self, hidden, topics):
        scale, shift = keras.ops.split(self.steering(topics), 2, axis=-1)
        return hidden * (1 + scale) + shift


if __name__ == "__main__":
    train_path, valid_path, out = sys.argv[1:]
    train = Corpus.read(train_path)
    topics = fit_topics(train, topics=20, window=100)

    model = LanguageModel(len(train.vocabulary), hidden=64, adaptation=ScaleAndShift(), topic_features=topics)
    model.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(Epoch(train, Layout(lanes=32, steps=35)).dataset(topics), shuffle=False)

    print("validation perplexity", Evaluator(model).evaluate(Corpus.read(valid_path, train.vocabulary)).perplexity)
    TrainedModel.of(model, train).save(out)
