// Runs a TypeScriptCodeGrader's `validate` on the JSON of standard input, and prints its result.
import nodeModule from "node:module";
import { json } from "node:stream/consumers";
import vm from "node:vm";

const [timeout, source] = [Number(process.argv[1]), process.argv[2]];

function stop(message) {
  process.stderr.write(String(message).slice(0, 400));
  process.exit(1);
}

// Null when there is nothing here that can remove types.
function withoutTypes() {
  if (nodeModule.stripTypeScriptTypes) return nodeModule.stripTypeScriptTypes(source);
  let typescript;
  try {
    typescript = nodeModule.createRequire(`${process.cwd()}/`)("typescript");
  } catch {
    return null;
  }
  return typescript.transpile(source, { module: "esnext", target: "es2022" });
}

let code;
try {
  code = withoutTypes();
  const url = `data:text/javascript,${encodeURIComponent(code ?? source)}`;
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
  const needsTypes = error instanceof SyntaxError && code === null;
  const hint = ". Type annotations need Node 22.13 or later, or: npm install typescript";
  stop(`${error}${needsTypes ? hint : ""}`);
}
