"""`prompt-opt predict`."""

from argparse import Namespace

from prompt_opt.cli.data import read
from prompt_opt.cli.scoring import model_label_names, model_layout, model_scores
from prompt_opt.common.output import check_output, csv_text, write_atomically
from prompt_opt.persistence import load_model
from prompt_opt.targets import format_tags, grades_from_scores


def predict(args: Namespace) -> None:
    check_output(args.out, args.data, args.model)
    model = load_model(args.model)
    layout = model_layout(model)
    data = read(args.data, args, layout=layout, **({"labels": []} if layout and args.labels is None else {}))
    scores = model_scores(model, data)
    names = model_label_names(model) or [str(k) for k in range(scores.shape[1])]
    tags = [format_tags(row, names) for row in grades_from_scores(scores)]
    columns = [*data.identifiers.items(), ((layout and layout.tags_column) or "labels", tags)]
    if args.scores:
        columns += zip((f"score_{name}" for name in names), scores.T.tolist(), strict=True)
    write_atomically(args.out, csv_text(zip(*([name, *cells] for name, cells in columns), strict=True)))
    print(f"wrote {len(tags)} rows to {args.out}")
