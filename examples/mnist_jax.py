"""Train a JAX network on MNIST, with each batch already on the device.

Usage: python examples/mnist_jax.py FOLDER
"""

import sys

import jax
import jax.numpy as jnp
from mnist_digits import training_and_held_out

import streamds as ds

LOOPS, STEPS = 4, 400


def layer(seed, inputs, outputs):
    weights = jax.random.normal(jax.random.key(seed), (inputs, outputs)) * (2 / inputs) ** 0.5
    return weights, jnp.zeros(outputs)


def predict(params, images):
    (w1, b1), (w2, b2) = params
    return jax.nn.relu(images.reshape(len(images), -1) / 255 @ w1 + b1) @ w2 + b2


def cross_entropy(params, images, labels):
    scores = jax.nn.log_softmax(predict(params, images))
    return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()


@jax.jit
def train_step(state, images, labels):
    params, velocity, count = state
    loss, gradients = jax.value_and_grad(cross_entropy)(params, images, labels)
    rate = 0.1 * (1 - count / (LOOPS * STEPS))
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, gradients)
    params = jax.tree.map(lambda p, v: p - rate * v, params, velocity)
    return (params, velocity, count + 1), loss


device = jax.devices()[0]
params = [layer(0, 28 * 28, 256), layer(1, 256, 10)]
state = params, jax.tree.map(jnp.zeros_like, params), 0

training, held_out = training_and_held_out(sys.argv[1])
with ds.DatasetHelper(training, sink_size=STEPS, epoch_num=LOOPS, device=device) as helper:
    step = ds.connect_network_with_dataset(train_step, helper)
    for loop in range(LOOPS):
        total = 0
        for _ in helper:
            state, loss = step(state)  # The batch follows the arguments that are given.
            total += loss
        print(f"loop {loop}: loss {total / STEPS:.3f}")

batches = held_out.create_tuple_iterator(num_epochs=1, device=device)
right = jnp.concat([predict(state[0], images).argmax(1) == labels for images, labels in batches])
print(f"accuracy on {len(right)} held-out digits: {right.mean():.2%}")
