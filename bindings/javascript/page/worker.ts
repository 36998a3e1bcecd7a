// Runs the page's jobs, so that the page itself never waits.

import { compare, inspect, profile, type Report } from "../sprat/tools.js";
import type { Job, Reply } from "./messages.js";

function reply(message: Reply): void {
  self.postMessage(message);
}

/** sprat reads JPEG and PNG, and the browser may know the other formats. If not, sprat says what to do. */
async function readable(sample: File): Promise<File> {
  if (!/^image\/(?!jpeg|png)/.test(sample.type)) return sample;
  try {
    const picture = await createImageBitmap(sample);
    const canvas = new OffscreenCanvas(picture.width, picture.height);
    canvas.getContext("2d")?.drawImage(picture, 0, 0);
    return new File([await canvas.convertToBlob()], sample.name);
  } catch {
    return sample;
  }
}

async function run(job: Job): Promise<Report> {
  let shown = 0;
  const onProgress = (activity: string, fraction: number): void => {
    // Drawing the bar takes time from the threads that are being timed.
    if (performance.now() < shown + 200) return;
    shown = performance.now();
    reply({ activity, fraction });
  };
  const samples = [];
  for (const sample of job.samples) samples.push(await readable(sample));
  const options = { ...job.settings, samples, dataFiles: job.dataFiles, onProgress };
  if (job.tool === "compare") return compare(...job.models, options);
  return { inspect, profile }[job.tool](...job.models, options);
}

self.addEventListener("message", ({ data }: MessageEvent<Job>) => {
  run(data).then(
    (report) => {
      reply({ report });
    },
    (error: unknown) => {
      reply({ error: error instanceof Error ? error.message : String(error) });
    },
  );
});
