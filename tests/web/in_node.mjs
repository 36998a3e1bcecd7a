// Reads the jobs of calls.mjs from standard input, and prints their results.

import { json } from "node:stream/consumers";

import * as sprat from "../../build/web/index.js";
import { makeCalls } from "./calls.mjs";

console.log(JSON.stringify(await makeCalls(sprat, await json(process.stdin))));
