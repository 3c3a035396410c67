// The data of each picture, as picture_json.cpp writes it. picture.hpp says what the members mean.

type Unit =
  | "none"
  | "bytes"
  | "seconds"
  | "bytesPerSecond"
  | "celsius"
  | "watts"
  | "hertz"
  | "ratio"
  | "flops"
  | "operations";
type Interval = [start: number, end: number];
type Axis = { title: string; unit: Unit; isLogarithmic?: boolean; names?: string[] };
type Series<Value> = { name: string; values: Value[] };
type Span = [name: string, start: number, end: number, filledShare: number];

type LineChart = {
  kind: "lineChart";
  x: Axis;
  y: Axis;
  positions: number[];
  lines: Series<number | null>[];
  limit: number | null;
  phases: Span[];
};

type MemoryTimeline = {
  kind: "memoryTimeline";
  x: Axis;
  positions: number[];
  used: Series<number>;
  reserved: number[];
  failures: number[];
  eventCounts: number[];
  stackings: { name: string; layers: Series<number>[] }[];
};

type FlameFrame = [name: string, depth: number, bytes: number, owner: number];
type FlameGraphs = { kind: "flameGraphs"; graphs: { name: string; frames: FlameFrame[] }[] };

type Tracks = {
  kind: "tracks";
  unit: Unit;
  spanMeaning: string;
  tracks: { name: string; extent: number; spans: Span[]; note: string }[];
  omittedCount: number;
  omittedExtent: number;
};

type Histogram = { kind: "histogram"; x: Axis; start: number; step: number; counts: number[] };

type Bars = {
  kind: "bars";
  axis: Axis;
  partNames: string[];
  bars: { name: string; unit: Unit; parts: number[]; limit: number | null; standsOut: boolean }[];
};

type RateMatrix = {
  kind: "rateMatrix";
  names: string[];
  rows: [bytesPerSecond: number | null, isThroughHost: boolean][][];
  toAllAtOnce: (number | null)[];
};

type SmGrid = { kind: "smGrid"; sms: [number: number, errorCount: number][]; unreachedCount: number };

type Spread = {
  kind: "spread";
  x: Axis;
  least: number;
  median: number;
  most: number;
  counts: number[];
  points: [name: string, value: number, isOutlier: boolean][];
};

type Picture = LineChart | MemoryTimeline | FlameGraphs | Tracks | Histogram | Bars | RateMatrix | SmGrid | Spread;

// A line of a tooltip or a legend. `ink` is the class that colours its swatch.
type Keyed = { name: string; value?: string; ink?: string };
