// The loaders that the build puts in wasm/.

declare module "*.mjs" {
  const instantiate: <Exports>(
    settings: import("./emscripten.js").Settings,
  ) => Promise<import("./emscripten.js").Instance & Exports>;
  export default instantiate;
}
