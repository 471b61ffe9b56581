// Runs a TypeScriptCodeGrader's `validate` on the JSON of standard input, and prints its result.
import { stripTypeScriptTypes } from "node:module";
import { json } from "node:stream/consumers";
import vm from "node:vm";

const [timeout, source] = [Number(process.argv[1]), process.argv[2]];

function stop(message) {
  process.stderr.write(String(message).slice(0, 400));
  process.exit(1);
}

try {
  const url = `data:text/javascript,${encodeURIComponent(stripTypeScriptTypes(source))}`;
  const { validate } = await import(url);
  if (typeof validate !== "function") stop("the code must export a function named validate");
  const { output, case: testCase, run } = await json(process.stdin);
  const late = `the grader timed out after ${timeout} ms`;
  setTimeout(() => stop(late), timeout);
  // A timer cannot interrupt a busy loop, but vm's timeout can.
  const call = () => validate(output, testCase, run);
  const result = await vm.runInNewContext("call()", { call }, { timeout });
  process.stdout.write(`\n${JSON.stringify(result ?? null)}`, () => process.exit(0));
} catch (error) {
  stop(error);
}
