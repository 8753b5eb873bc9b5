BEGIN TRANSACTION;
CREATE TABLE agentstream_chats (
	id TEXT NOT NULL,
	owner TEXT NOT NULL,
	title TEXT NOT NULL,
	updated_at BIGINT NOT NULL,
	revision TEXT NOT NULL,
	state TEXT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "agentstream_chats" VALUES('frozen','u7','First try',1798219332540606,'de1da09a0fb8d791','{"size": 835, "outcome": "paused", "asked_by": "u7", "runs": ["08ddf700a3c6cb231b43082f-1d813932b06f-f7fd0800b435"], "logged_bytes": 389, "ending": "data: {\"type\":\"finish-step\"}\n\ndata: {\"type\":\"finish\",\"finishReason\":\"other\"}\n\n", "usage": {}, "started": null, "is_stopping": false, "attempts": 0, "extra": {}}');
CREATE TABLE agentstream_format (
	version INTEGER NOT NULL,
	PRIMARY KEY (version)
);
INSERT INTO "agentstream_format" VALUES(1);
CREATE TABLE agentstream_messages (
	id TEXT NOT NULL,
	chat_id TEXT NOT NULL,
	parent_id TEXT,
	position INTEGER NOT NULL,
	is_current BOOLEAN NOT NULL,
	body TEXT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "agentstream_messages" VALUES('1e0090b1d0116da6b13257b2','frozen',NULL,0,0,'{"parts":[{"type":"text","text":"First try"}],"id":"6e5f5223bdee180c","role":"user"}');
INSERT INTO "agentstream_messages" VALUES('f2a279b2f9e4f9c68c97e5b7','frozen','1e0090b1d0116da6b13257b2',1,0,'{"id":"msg-877e834faa103127005dbff2","role":"assistant","parts":[{"type":"step-start"},{"type":"tool-pay","toolCallId":"c1","state":"approval-requested","input":{"amount":20.0},"approval":{"id":"c1~as2.WzQ5NTE4MTkzMzIuNDQ0MjYzLCI5YzhjNjI0MjNmYjY3MzY0IixbMV0sMTc5ODIxOTMzMl0.TUFmfSlHpfzDqpjYeRtrmXjS3m_U-Vhu5NZ5hLMmOXo"}}]}');
INSERT INTO "agentstream_messages" VALUES('c5dd0e87a253cd3c057543c6','frozen',NULL,0,1,'{"parts":[{"type":"text","text":"Pay"}],"id":"6e5f5223bdee180c","role":"user"}');
INSERT INTO "agentstream_messages" VALUES('01ebce24e19e11a2b8085f03','frozen','c5dd0e87a253cd3c057543c6',1,1,'{"id":"msg-7ce5d64ba754240b052769c2","role":"assistant","parts":[{"type":"step-start"},{"type":"tool-pay","toolCallId":"c1","state":"approval-requested","input":{"amount":20.0},"approval":{"id":"c1~as2.WzQ5NTE4MTkzMzIuNTIxMjgsIjRiMjU4NzY2OGUyZmQwOWUiLFsxXSwxNzk4MjE5MzMyXQ.0cs2JqH6VwqKRR_h0RRm34P9V5bB7ejhtY3-lUAOs6g"}}]}');
CREATE TABLE agentstream_paused_runs (
	"key" TEXT NOT NULL,
	chat_id TEXT,
	expires_at BIGINT NOT NULL,
	run BLOB NOT NULL,
	PRIMARY KEY ("key")
);
INSERT INTO "agentstream_paused_runs" VALUES('key',NULL,4951819332557307,X'72756E');
CREATE INDEX agentstream_chats_by_owner ON agentstream_chats (owner, updated_at, id);
CREATE INDEX agentstream_messages_by_chat ON agentstream_messages (chat_id, is_current, position);
CREATE INDEX ix_agentstream_paused_runs_chat_id ON agentstream_paused_runs (chat_id);
CREATE INDEX ix_agentstream_paused_runs_expires_at ON agentstream_paused_runs (expires_at);
COMMIT;
