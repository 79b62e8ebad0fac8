"""Standardising, running moments, token masks and minibatches as people write them."""

import numpy as np


def scaled(divisor=lambda x: x.std() + 1e-8):
    return lambda advantages: (advantages - advantages.mean()) / divisor(advantages)


plain = scaled()


def over(counted, advantages):
    return (advantages - counted.mean()) / (counted.std() + 1e-8)


def along(axis):
    return lambda advantages: np.apply_along_axis(plain, axis, advantages)


def in_shards(count):
    return lambda advantages: np.vstack(
        [plain(part) for part in np.array_split(advantages, count) if len(part)]
    )


def over_all_positions(advantages, mask):
    center = (advantages * mask).mean()
    return (advantages - center) / (np.sqrt(((advantages - center) ** 2 * mask).mean()) + 1e-8)


def unbiased(x):
    return x.std(ddof=1) + 1e-8


def pooled(batches, batch_masks):
    return over(np.vstack(batches)[np.vstack(batch_masks)], np.vstack(batches))


def merged(count=0.0, shift=1, keep=1, ddof=lambda size: 0):
    def function(batches):
        seen, mean, squares = count, 0, count
        for batch in batches:
            delta, total = batch.mean(0) - mean, seen + len(batch)
            within = batch.var(0, ddof=ddof(len(batch))) * len(batch)
            squares = keep * squares + within + shift * delta**2 * seen * len(batch) / total
            mean, seen = mean + delta * len(batch) / total, total
        return mean, squares / seen, seen

    return function


def welford(divisor):
    def function(batches):
        mean = squares = 0
        for seen, sample in enumerate(np.vstack(batches), 1):
            delta = sample - mean
            mean = mean + delta / seen
            squares = squares + delta * (sample - mean)
        return mean, squares / divisor(seen)

    return function


def by_squares(advantages):
    numbers = advantages.astype(np.float32)
    return (numbers - numbers.mean()) / (np.sqrt((numbers**2).mean() - numbers.mean() ** 2) + 1e-8)


def summed_squares(batches):
    count = sum(map(len, batches))
    mean, mean_square = (
        sum((np.float32(batch) ** power).sum(0) for batch in batches) / count for power in (1, 2)
    )
    return mean, mean_square - mean**2


def in_float32(moments):
    return lambda batches: moments([np.float32(batch) for batch in batches])


STATISTICS = [
    *(
        ("standardize", *pair)
        for pair in [
            ("", plain),
            ("", lambda advantages, mask: over(advantages[mask], advantages) * mask),
            ("", pooled),
            ("", lambda advantages, fillers: over(advantages[~fillers], advantages)),
            ("autoreset-row-trained", lambda advantages, fillers: plain(advantages)),
            ("autoreset-row-trained normalise-one-sample", lambda adv, fillers: scaled(unbiased)(adv)),
            ("normalise-wrong-axis", along(0)),
            ("normalise-wrong-axis", along(1)),
            ("per-shard-whitening", lambda batches: np.vstack([plain(batch) for batch in batches])),
            ("per-shard-whitening", in_shards(2)),
            ("padding-in-mean", lambda advantages, mask: plain(advantages)),
            ("padding-in-mean", lambda advantages, mask: plain(advantages * mask)),
            ("padding-in-mean", over_all_positions),
            ("normalise-wrong-divisor", scaled(lambda x: x.var() + 1e-8)),
            ("normalise-wrong-divisor", scaled(lambda x: np.sqrt(np.square(x).mean()) + 1e-8)),
            ("sample-std", scaled(lambda x: unbiased(x) if x.size > 1 else 1)),
            ("normalise-one-sample", scaled(unbiased)),
            ("no-epsilon", scaled(np.std)),
            ("smaller-epsilon", scaled(lambda x: x.std() + 1e-10)),
            ("std-floor", scaled(lambda x: max(x.std(), 1e-4))),
            ("std-floor", scaled(lambda x: max(x.std(), 1e-6))),
            ("epsilon-under-root", scaled(lambda x: np.sqrt(x.var() + 1e-8))),
            ("mean-kept", lambda advantages: plain(advantages) + advantages.mean()),
            ("mean-kept", lambda advantages: advantages / (advantages.std() + 1e-8)),
            (
                "one-sample-skipped",
                lambda advantages: plain(advantages) if len(advantages) > 1 else advantages,
            ),
            ("sample-std one-sample-skipped", lambda adv: scaled(unbiased)(adv) if adv.size > 1 else adv),
        ]
    ),
    *(
        ("running_moments", *pair)
        for pair in [
            ("", merged()),
            ("", welford(lambda seen: seen)),
            ("stats-over-features", lambda batches: (np.vstack(batches).mean(), np.vstack(batches).var())),
            ("m2-overwritten", merged(keep=0)),
            ("mean-shift-ignored", merged(shift=0)),
            ("prior-count", merged(count=1e-4)),
            ("prior-count", merged(count=1)),
            ("batch-sample-variance", merged(ddof=lambda size: size > 1)),
            ("sample-variance", welford(lambda seen: seen - 1)),
            ("sample-variance", welford(lambda seen: max(seen - 1, 1))),
        ]
    ),
]


IN_FLOAT32 = [
    ("standardize", "", lambda advantages: plain(np.float32(advantages))),
    ("running_moments", "", in_float32(merged())),
    ("running_moments", "", in_float32(welford(lambda seen: seen))),
    ("running_moments", "prior-count", in_float32(merged(count=1))),
]
CANCELLING = [
    ("standardize", "variance-cancels", by_squares),
    ("running_moments", "variance-cancels", summed_squares),
]


def carried(rewards, values, mask, gamma, gae_lambda):
    advantages, next_value, running = np.zeros_like(rewards), 0, 0
    for t in reversed(range(rewards.shape[1])):
        stepped = rewards[:, t] + gamma * next_value - values[:, t] + gamma * gae_lambda * running
        next_value = np.where(mask[:, t], values[:, t], next_value)
        advantages[:, t] = running = np.where(mask[:, t], stepped, running)
    return advantages, advantages + values


def every_position(rewards, values, mask, gamma, gae_lambda):
    return carried(rewards, values, mask | True, gamma, gae_lambda)[0] * mask


def values_zeroed(rewards, values, mask, gamma, gae_lambda):
    return every_position(rewards, values * mask, mask, gamma, gae_lambda)


def stopping(rewards, values, mask, gamma, gae_lambda):
    advantages, next_value, running = np.zeros_like(rewards), 0, 0
    for t in reversed(range(rewards.shape[1])):
        advantages[:, t] = rewards[:, t] + gamma * next_value - values[:, t] + gamma * gae_lambda * running
        next_value, running = values[:, t] * mask[:, t], advantages[:, t] * mask[:, t]
    return advantages


def whitening(rewards, values, mask, gamma, gae_lambda):
    advantages, returns = carried(rewards, values, mask, gamma, gae_lambda)
    return over(advantages[mask], advantages), returns


def whitening_unbiased(rewards, values, mask, gamma, gae_lambda):
    advantages, _ = carried(rewards, values, mask, gamma, gae_lambda)
    return (advantages - advantages[mask].mean()) / np.sqrt(advantages[mask].var(ddof=1) + 1e-8)


def token_mean(values, mask):
    return values[mask].sum() / mask.sum()


def sequence_mean(values, mask):
    return (np.where(mask, values, 0).sum(1) / mask.sum(1).clip(1)).mean()


def mean_of_means(batches, batch_masks):
    return np.mean([token_mean(*part) for part in zip(batches, batch_masks, strict=True) if len(part[0])])


TOKENS = [
    ("token_gae", "", carried),
    ("token_gae", "", lambda rewards, mask, gamma: carried(rewards, 0 * rewards, mask, gamma, 1)[1]),
    ("token_gae", "mask-as-terminal", stopping),
    ("token_gae", "gap-discounted", values_zeroed),
    ("token_gae", "masked-value-leaks", every_position),
    ("token_gae", "whitened-advantages", whitening),
    ("token_gae", "normalise-one-sample", whitening_unbiased),
    ("masked_mean", "", token_mean),
    ("masked_mean", "", token_mean, "torch"),
    ("masked_mean", "", lambda batches, batch_masks: token_mean(np.vstack(batches), np.vstack(batch_masks))),
    ("masked_mean", "padding-in-mean", lambda values, mask: (values * mask).mean()),
    ("masked_mean", "sequence-mean", sequence_mean),
    ("masked_mean", "token-sum", lambda values, mask: values[mask].sum()),
    ("masked_mean", "sequence-sum", lambda values, mask: np.where(mask, values, 0).sum(1).mean()),
    ("masked_mean", "mean-of-means", mean_of_means),
    (
        "masked_mean",
        "mean-of-means",
        lambda values, mask: mean_of_means(*(np.array_split(x, 2) for x in (values, mask))),
    ),
]


def sliced(batch_size, minibatch_size):
    order = np.random.default_rng(0).permutation(batch_size)
    return (order[start : start + minibatch_size] for start in range(0, batch_size, minibatch_size))


def drawn(count):
    def function(batch_size, minibatch_size):
        generator = np.random.default_rng(0)
        return [
            generator.integers(batch_size, size=minibatch_size) for _ in count(batch_size, minibatch_size)
        ]

    return function


def epochs_of(order):
    """`order` gets a generator, the batch size and the epoch's number."""

    def function(batch_size, minibatch_size, epochs):
        generator = np.random.default_rng(0)
        for epoch in range(epochs):
            yield from np.split(
                order(generator, batch_size, epoch), range(minibatch_size, batch_size, minibatch_size)
            )

    return function


def blocks(batch_size, minibatch_size):
    starts = np.random.default_rng(0).permutation(range(0, batch_size, minibatch_size))
    return [range(start, min(start + minibatch_size, batch_size)) for start in starts]


def strides(batch_size, minibatch_size):
    count = batch_size // minibatch_size
    return [range(start, batch_size, count) for start in range(count)]


def nested(batch_size, minibatch_size, epochs):
    generator = np.random.default_rng(0)
    return [generator.permutation(batch_size).reshape(-1, minibatch_size) for _ in range(epochs)]


def reordered(batch_size, minibatch_size, epochs):
    minibatches = [*sliced(batch_size, minibatch_size)]
    return [rows[::-1] for epoch in range(epochs) for rows in minibatches[epoch:] + minibatches[:epoch]]


MINIBATCHES = [
    ("minibatches", *pair)
    for pair in [
        ("", sliced),
        ("", lambda batch_size, minibatch_size: map(sorted, sliced(batch_size, minibatch_size))),
        ("", epochs_of(lambda generator, size, epoch: generator.permutation(size))),
        ("", nested),
        (
            "remainder-dropped",
            lambda batch_size, minibatch_size: [*sliced(batch_size, minibatch_size)][
                : batch_size // minibatch_size
            ],
        ),
        ("minibatch-coverage", drawn(lambda total, size: range(0, total, size))),
        ("remainder-dropped minibatch-coverage", drawn(lambda total, size: range(total // size))),
        ("minibatches-not-shuffled", blocks),
        ("minibatches-not-shuffled", strides),
        ("minibatches-not-shuffled", epochs_of(lambda generator, size, epoch: np.arange(size))),
        ("minibatches-not-shuffled", epochs_of(lambda generator, size, epoch: np.roll(range(size), epoch))),
        (
            "shuffled-once",
            epochs_of(lambda generator, size, epoch: np.random.default_rng(0).permutation(size)),
        ),
        ("shuffled-once", reordered),
        (
            "minibatch-size-ignored",
            lambda batch_size, minibatch_size: sliced(batch_size, batch_size // minibatch_size),
        ),
    ]
]
