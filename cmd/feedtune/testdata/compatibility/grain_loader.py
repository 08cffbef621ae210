import grain
import jax
import jax.numpy as jnp
from slow import EPOCHS, LENGTH, Numbers, saw


@jax.jit
def step(weights, x, labels):
    return weights - 0.01 * jax.grad(lambda w: ((jnp.sin(x) @ w - labels) ** 2).mean())(weights)


if __name__ == "__main__":
    sampler = grain.samplers.IndexSampler(LENGTH, shuffle=True, seed=0, num_epochs=EPOCHS)
    loader = grain.DataLoader(
        data_source=Numbers(),
        sampler=sampler,
        operations=[grain.transforms.Batch(8)],
        read_options=grain.ReadOptions(num_threads=1, prefetch_buffer_size=8),
    )
    weights, batches = jnp.zeros((4, 1)), iter(loader)
    for number, batch in enumerate(batches):
        saw(batch["x"][:, 0].astype(int))
        weights = step(weights, **batch)
        if number % 20 == 0:
            with open("last.json", "wb") as file:
                file.write(batches.get_state())
