// A GAE in JavaScript that answers refppo's conformance vectors:
//   refppo vectors vectors && node examples/gae.js vectors/gae.json > answers.json && refppo check answers.json
const fs = require("fs");

// Arrays are [step][environment].
function gae({ rewards, values, next_values, terminated, truncated, gamma, gae_lambda }) {
  const advantages = rewards.map((row) => row.map(() => 0));
  for (let n = 0; n < rewards[0].length; n++) {
    let carried = 0;
    for (let t = rewards.length - 1; t >= 0; t--) {
      const future = terminated[t][n] ? 0 : next_values[t][n];
      if (terminated[t][n] || truncated[t][n]) carried = 0;
      carried = rewards[t][n] + gamma * future - values[t][n] + gamma * gae_lambda * carried;
      advantages[t][n] = carried;
    }
  }
  return advantages;
}
module.exports = { gae };

if (require.main === module) {
  const { version, suite, cases } = JSON.parse(fs.readFileSync(process.argv[2]));
  const answers = cases.map(({ id, inputs }) => ({ id, advantages: gae(inputs) }));
  console.log(JSON.stringify({ version, suite, answers }));
}
