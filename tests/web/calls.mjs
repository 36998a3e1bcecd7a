// Makes the calls that harness.py describes, in Node or in a page. Arrays travel as base64.

const arrays = {
  float32: Float32Array,
  float16: Uint16Array,
  float64: Float64Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  bool: Uint8Array,
};
const decode = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const encode = ({ buffer }) => btoa(Array.from(new Uint8Array(buffer), (byte) => String.fromCharCode(byte)).join(""));

export async function makeCalls({ load }, jobs) {
  const results = [];
  for (const { file, options, calls } of jobs) {
    const model = await load(decode(file), options);
    const outputs = [];
    for (const inputs of calls) {
      const tensors = inputs.map(({ dtype, shape, data }) => ({ shape, data: new arrays[dtype](decode(data).buffer) }));
      outputs.push((await model.run(tensors)).map((tensor) => ({ ...tensor, data: encode(tensor.data) })));
    }
    results.push({ isa: model.isa, threads: model.threads, outputs });
    model.dispose();
  }
  return results;
}
