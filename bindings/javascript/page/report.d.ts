// What src/measure/page/ defines. The build joins those scripts as report.js.

type Child = Node | string | false | Child[];
type Attributes = string | Record<string, string | (() => void)>;

declare function el(tag: string, attributes: Attributes, ...children: Child[]): HTMLElement;
declare function fill(element: Element, attributes: Attributes, children: Child[]): Element;
declare function card(title: string, ...children: Child[]): HTMLElement;
declare function bytes(count: number): string;
declare function plural(count: number, noun: string): string;

declare function inspectView(report: unknown): Child[];
declare function profileView(report: unknown): Child[];
declare function compareView(report: unknown): Child[];
