"""leakbrake run --limit 16G --restart 10 -- python with_huggingface.py"""

import leakbrake.huggingface
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

STEPS = 2000

config = BertConfig(vocab_size=50, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
examples = [{"input_ids": torch.randint(50, (8,)), "labels": index % 2} for index in range(800)]
arguments = TrainingArguments(
    "output", max_steps=STEPS, save_strategy="no", logging_steps=100, report_to="tensorboard", disable_tqdm=True
)
trainer = Trainer(BertForSequenceClassification(config), arguments, train_dataset=examples)
leakbrake.huggingface.add_callback(trainer)

checkpoint = get_last_checkpoint("output")
print("starting after step", checkpoint.rpartition("-")[2] if checkpoint else 0, flush=True)
trainer.train(resume_from_checkpoint=checkpoint)
print("finished step", trainer.state.global_step)
