-- Why the turn that took a message ended before its answer did.
ALTER TABLE inbox ADD COLUMN cut TEXT;

-- Summaries of Claude Code's transcripts, which are made again in a fuller form.
DELETE FROM records WHERE kind = 'harness: claude past'
