// A whole PPO update in JavaScript, with every gradient written by hand, that answers refppo's vectors:
//   refppo vectors vectors && node examples/ppo.js vectors answers && refppo check answers
const fs = require("fs");
const path = require("path");
const { gae } = require("./gae.js");

const sum = (xs) => xs.reduce((total, x) => total + x, 0);
const mean = (xs) => sum(xs) / xs.length;
const dot = (xs, ys) => sum(xs.map((x, i) => x * ys[i]));
const LOG_TWO_PI = Math.log(2 * Math.PI);

function standardize(advantages) {
  const center = mean(advantages);
  const std = Math.sqrt(mean(advantages.map((a) => (a - center) ** 2)));
  return advantages.map((a) => (a - center) / (std + 1e-8));
}

// A distribution, for one sample: its log-probability and entropy, and their gradients in its parameters.

function categorical(logits, action) {
  const top = Math.max(...logits);
  const logSum = top + Math.log(sum(logits.map((z) => Math.exp(z - top))));
  const logs = logits.map((z) => z - logSum);
  const probs = logs.map(Math.exp);
  const entropy = -dot(probs, logs);
  return {
    logProb: logs[action],
    entropy,
    dLogProb: probs.map((p, k) => (k === action ? 1 : 0) - p),
    dEntropy: probs.map((p, k) => -p * (logs[k] + entropy)),
  };
}

// The gradients are in the means, and then in the log standard deviations.
function gaussian(means, logStds, action) {
  const stds = logStds.map(Math.exp);
  const zs = action.map((a, k) => (a - means[k]) / stds[k]);
  return {
    logProb: sum(zs.map((z, k) => -(z * z) / 2 - logStds[k] - LOG_TWO_PI / 2)),
    entropy: sum(logStds.map((s) => s + (LOG_TWO_PI + 1) / 2)),
    dLogProb: [...zs.map((z, k) => z / stds[k]), ...zs.map((z) => z * z - 1)],
    dEntropy: [...zs.map(() => 0), ...zs.map(() => 1)],
  };
}

// The losses of a minibatch, each with its gradient in its first argument.

function policyLoss(logProbs, oldLogProbs, advantages, clipRange) {
  const ratios = logProbs.map((logProb, i) => Math.exp(logProb - oldLogProbs[i]));
  const plain = ratios.map((ratio, i) => ratio * advantages[i]);
  const clipped = ratios.map((ratio, i) => Math.min(Math.max(ratio, 1 - clipRange), 1 + clipRange) * advantages[i]);
  return {
    loss: -mean(plain.map((term, i) => Math.min(term, clipped[i]))),
    gradient: plain.map((term, i) => (term <= clipped[i] ? -term / plain.length : 0)),
  };
}

function valueLoss(values, returns) {
  const errors = values.map((value, i) => value - returns[i]);
  return { loss: mean(errors.map((e) => e * e)), gradient: errors.map((e) => (2 * e) / errors.length) };
}

// The optimiser works on all the weights, end to end.

function clipByNorm(gradient, maxNorm) {
  const norm = Math.sqrt(dot(gradient, gradient));
  return gradient.map((g) => g * Math.min(1, maxNorm / (norm + 1e-6)));
}

function adam({ weights, first, second, count }, gradient, learningRate) {
  const [beta1, beta2, epsilon] = [0.9, 0.999, 1e-8];
  count += 1;
  first = first.map((m, i) => beta1 * m + (1 - beta1) * gradient[i]);
  second = second.map((v, i) => beta2 * v + (1 - beta2) * gradient[i] ** 2);
  weights = weights.map((w, i) => {
    const [m, v] = [first[i] / (1 - beta1 ** count), second[i] / (1 - beta2 ** count)];
    return w - (learningRate * m) / (Math.sqrt(v) + epsilon);
  });
  return { weights, first, second, count };
}

function sgd({ weights }, gradient, learningRate) {
  return { weights: weights.map((w, i) => w - learningRate * gradient[i]) };
}

const flatten = (named, like) => Object.keys(like).flatMap((name) => named[name].flat());

function unflatten(numbers, like) {
  let next = 0;
  const fill = (item) => (Array.isArray(item) ? item.map(fill) : numbers[next++]);
  return Object.fromEntries(Object.entries(like).map(([name, item]) => [name, fill(item)]));
}

// The actor and the critic are one linear layer each.

const linear = (weight, bias, x) => weight.map((row, k) => dot(row, x) + bias[k]);

function linearBackward(xs, dOutputs, size) {
  const columns = Array.from({ length: size }, (_, k) => dOutputs.map((row) => row[k]));
  return [columns.map((column) => xs[0].map((_, d) => dot(column, xs.map((x) => x[d])))), columns.map(sum)];
}

// The gradient of policy loss + value_coef * value loss - entropy_coef * entropy, on these rows of the batch.
function backward(net, batch, rows) {
  const take = (column) => rows.map((row) => column[row]);
  const [xs, actions] = [take(batch.observations), take(batch.actions)];
  const policies = xs.map((x, i) => {
    const outputs = linear(net.actor_weight, net.actor_bias, x);
    return net.log_std ? gaussian(outputs, net.log_std, actions[i]) : categorical(outputs, actions[i]);
  });
  const values = xs.map((x) => linear(net.critic_weight, net.critic_bias, x)[0]);
  const logProbs = policies.map((policy) => policy.logProb);
  const actor = policyLoss(logProbs, take(batch.old_log_probs), take(batch.standardized), batch.clip_range);
  const critic = valueLoss(values, take(batch.returns));

  const dOutputs = policies.map(({ dLogProb, dEntropy }, i) =>
    dLogProb.map((d, k) => actor.gradient[i] * d - (batch.entropy_coef * dEntropy[k]) / rows.length),
  );
  const dValues = critic.gradient.map((d) => [batch.value_coef * d]);
  const size = net.actor_bias.length;
  const [actor_weight, actor_bias] = linearBackward(xs, dOutputs, size);
  const [critic_weight, critic_bias] = linearBackward(xs, dValues, 1);
  const log_std = net.log_std?.map((_, k) => sum(dOutputs.map((row) => row[size + k])));
  return {
    gradient: flatten({ actor_weight, actor_bias, critic_weight, critic_bias, log_std }, net),
    logs: { policy_loss: actor.loss, value_loss: critic.loss, entropy: mean(policies.map((p) => p.entropy)) },
  };
}

function shuffled(size) {
  const rows = Array.from({ length: size }, (_, row) => row);
  for (let i = size - 1; i > 0; i--) {
    const j = Math.floor(Math.random() * (i + 1));
    [rows[i], rows[j]] = [rows[j], rows[i]];
  }
  return rows;
}

function update(inputs) {
  const batch = { ...inputs, standardized: standardize(inputs.advantages) };
  const step = batch.optimizer === "Adam" ? adam : sgd;
  const weights = flatten(batch.weights, batch.weights);
  let state = { weights, first: weights.map(() => 0), second: weights.map(() => 0), count: 0 };
  let logs;
  for (let epoch = 0; epoch < batch.epochs; epoch++) {
    const order = shuffled(batch.advantages.length);
    for (let start = 0; start < order.length; start += batch.minibatch_size) {
      const rows = order.slice(start, start + batch.minibatch_size);
      const result = backward(unflatten(state.weights, batch.weights), batch, rows);
      state = step(state, clipByNorm(result.gradient, batch.max_grad_norm), batch.learning_rate);
      logs = result.logs;
    }
  }
  return { weights: unflatten(state.weights, batch.weights), ...logs };
}

// The rest answers the vectors. A distribution's gradients are those of the mean over the samples.

function averaged(policies, gradient, start, end) {
  return policies.map((policy) => policy[gradient].slice(start, end).map((d) => d / policies.length));
}

function inMeanAndLogStd(policies, gradient) {
  const size = policies[0][gradient].length / 2;
  return {
    mean_gradient: averaged(policies, gradient, 0, size),
    log_std_gradient: averaged(policies, gradient, size),
  };
}

const SUITES = {
  gae: (inputs) => {
    const advantages = gae(inputs);
    return { advantages, returns: advantages.map((row, t) => row.map((a, n) => a + inputs.values[t][n])) };
  },
  standardize: ({ advantages }) => unflatten(standardize(advantages.flat()), { standardized: advantages }),
  categorical_log_prob: ({ logits, actions }) => {
    const policies = logits.map((row, i) => categorical(row, actions[i]));
    return { log_probs: policies.map((p) => p.logProb), logits_gradient: averaged(policies, "dLogProb") };
  },
  categorical_entropy: ({ logits }) => {
    const policies = logits.map((row) => categorical(row, 0));
    return { entropy: mean(policies.map((p) => p.entropy)), logits_gradient: averaged(policies, "dEntropy") };
  },
  gaussian_log_prob: ({ mean: means, log_std, actions }) => {
    const policies = means.map((row, i) => gaussian(row, log_std[i], actions[i]));
    return { log_probs: policies.map((p) => p.logProb), ...inMeanAndLogStd(policies, "dLogProb") };
  },
  gaussian_entropy: ({ mean: means, log_std }) => {
    const policies = means.map((row, i) => gaussian(row, log_std[i], row));
    return { entropy: mean(policies.map((p) => p.entropy)), ...inMeanAndLogStd(policies, "dEntropy") };
  },
  policy_loss: ({ log_probs, old_log_probs, advantages, clip_range }) => {
    const { loss, gradient } = policyLoss(log_probs, old_log_probs, advantages, clip_range);
    return { loss, log_probs_gradient: gradient };
  },
  value_loss: ({ values, returns }) => {
    const { loss, gradient } = valueLoss(values, returns);
    return { loss, values_gradient: gradient };
  },
  gradient_clipping: ({ gradient, max_grad_norm }) => ({ clipped: clipByNorm(gradient, max_grad_norm) }),
  adam: ({ weights, gradient, first_moment, second_moment, count, learning_rate }) => {
    const before = { weights, first: first_moment, second: second_moment, count: count - 1 };
    const after = adam(before, gradient, learning_rate);
    return { new_weights: after.weights, new_first_moment: after.first, new_second_moment: after.second };
  },
  update,
  update_gaussian: update,
};

const [from, to] = process.argv.slice(2);
fs.mkdirSync(to, { recursive: true });
for (const [suite, answer] of Object.entries(SUITES)) {
  const { version, cases } = JSON.parse(fs.readFileSync(path.join(from, `${suite}.json`)));
  const answers = cases.map(({ id, inputs }) => ({ id, ...answer(inputs) }));
  fs.writeFileSync(path.join(to, `${suite}.json`), JSON.stringify({ version, suite, answers }));
}
