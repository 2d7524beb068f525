.PHONY: paper

PAPER_OUT ?= out/paper
PAPER_PICTURES ?= $(PAPER_OUT)/pictures

paper: build $(VENV)/.heavy ## Print the tables of experiments/paper/README.md and draw its pictures; PARTS picks experiments
	PYTHONPATH=experiments $(PYTHON) -m paper --out $(PAPER_OUT) --pictures $(PAPER_PICTURES) --parts $(PARTS)
