// The best value over time: each trial's latest value, and the best of them so far.

import { numberScale } from "tunery/charts/scale.js";
import { Scatter } from "tunery/charts/scatter.js";
import { card, toggle } from "tunery/dom.js";
import { metricColumn } from "tunery/model.js";
import { color } from "tunery/theme.js";

export class History {
  #log = false;

  constructor(model) {
    this.model = model;
    this.scatter = new Scatter(model, "Each trial's latest value over time, and the best so far");
    const log = toggle("Log", (on) => {
      this.#log = on;
      model.changed();
    });
    this.node = card("Best over time", log, this.scatter.node);
  }

  render() {
    const { model, scatter } = this;
    const { metric, mode } = model.objective ?? {};
    const scored = model.trials.filter((trial) => model.ranks.has(trial.number));
    scored.sort((a, b) => a.reported - b.reported);
    const records = [];
    for (const trial of scored) {
      const standing = model.ranks.get(records.at(-1)?.number) ?? Infinity;
      if (model.ranks.get(trial.number) < standing) records.push(trial);
    }
    const since = (trial) =>
      trial.reported == null ? undefined : trial.reported - model.summary.created;
    const time = { key: "reported", name: "reported", of: since };
    const column = metricColumn(metric);
    const x = { column: time, scale: numberScale([0, ...scored.map(since)], { duration: true }) };
    const scale = numberScale(scored.map(column.of), {
      log: this.#log,
      robust: !this.#log && mode,
    });
    scatter.render(
      x,
      { column, scale },
      {
        title: `${metric} by time since the start`,
        empty: scored.length > 0 ? "" : "No results yet",
        colorOf: (trial) => color(trial.outcome),
        decorate: (context) => this.#drawRecords(context, records, scored.at(-1)),
      },
    );
  }

  #drawRecords(context, records, latest) {
    context.beginPath();
    let level;
    for (const trial of records) {
      const [x, y] = this.scatter.pointOf(trial);
      context.lineTo(x, level ?? y);
      context.lineTo(x, (level = y));
    }
    context.lineTo(this.scatter.pointOf(latest)[0], level);
    Object.assign(context, { strokeStyle: color("best"), lineWidth: 2 });
    context.stroke();
  }

  highlight() {
    this.scatter.highlight();
  }
}
