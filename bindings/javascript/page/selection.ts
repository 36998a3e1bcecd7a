// The files that the user has chosen, sorted by what they are for.

export interface Selection {
  models: File[];
  samples: File[];
  dataFiles: File[];
}

const shapes = ["circle", "square", "star", "triangle"];
const demoModels = ["mobilenet_v2_fp32.pte", "mobilenet_v2_int8.pte"];
const demoSamples = shapes.flatMap((shape) => [`${shape}1.png`, `${shape}2.png`]);
const ofDemo = new WeakSet<File>();
const blamed = new WeakSet<File>();

async function fetchDemoFile(name: string): Promise<File> {
  const response = await fetch(`demo/${name}`);
  if (!response.ok) throw new Error(`The demo's ${name} is missing: the server answered ${response.status}.`);
  const blob = await response.blob();
  const file = new File([blob], name, { type: blob.type });
  ofDemo.add(file);
  return file;
}

export async function fetchDemo(): Promise<Selection> {
  const fetchAll = (names: string[]): Promise<File[]> => Promise.all(names.map(fetchDemoFile));
  const [models, samples] = await Promise.all([fetchAll(demoModels), fetchAll(demoSamples)]);
  return { models, samples, dataFiles: [] };
}

/** What is left is taken for a model, whose format sprat tells from the content. */
function roleOf({ name, type }: File): keyof Selection {
  if (type.startsWith("image/") || /\.(jpe?g|png|heic|np[yz])$/i.test(name)) return "samples";
  return /[._](ptd|data|bin|weights)(_\d+)?$/i.test(name) ? "dataFiles" : "models";
}

/** A message begins with the file that it is about. The next file of that kind takes its place. */
export function blame({ models, samples, dataFiles }: Selection, message: string): void {
  const file = [...models, ...samples, ...dataFiles].find(({ name }) => message.startsWith(`${name}:`));
  if (file) blamed.add(file);
}

/** The user's files take the place of the demo's, and a third model that of the oldest. */
export function add(selection: Selection, files: File[]): Selection {
  const added = (role: keyof Selection): File[] => files.filter((file) => roleOf(file) === role);
  const models = added("models");
  if (models.length > 2) {
    const names = models.map((file) => file.name).join(", ");
    throw new Error(`Choose one model or two. These are neither photos nor arrays: ${names}`);
  }
  const joined = (role: keyof Selection): File[] => {
    const replacesDemo = models.length + added(role).length > 0;
    const isReplaced = (file: File): boolean =>
      ofDemo.has(file) ? replacesDemo : blamed.has(file) && added(role).length > 0;
    return [...selection[role].filter((file) => !isReplaced(file)), ...added(role)];
  };
  return { models: joined("models").slice(-2), samples: joined("samples"), dataFiles: joined("dataFiles") };
}
