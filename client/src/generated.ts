// Generated from agentstream's JSON Schemas by `make schemas`. Do not edit.
//
//   useChat<UIMessage<AgentMetadata, AgentDataParts<Manifest>>>()

/** The keys that we set in a message's metadata. An agent may add its own. */
export type AgentMetadata = {
  sessionId?: string;
  traceId?: string;
  /** With a history, for each answered card, by the id of its call. */
  approvals?: Record<string, {
    approved: boolean;
    by: string;
    at: string;
  }>;
  /** The agent's own id for the latest turn. */
  turnId?: string;
  /** The last `usage` event, which may hold other keys too. */
  usage?: {
    input?: number;
    output?: number;
    total?: number;
    cost?: unknown;
  };
  /** The last `usage` event, which may hold other keys too. */
  totalUsage?: {
    input?: number;
    output?: number;
    total?: number;
    cost?: unknown;
  };
  error?: {
    code: string;
    retryable: boolean;
    retryAfter: number | null;
  } | null;
  /** The turn was stopped before its end. */
  cancelled?: boolean;
  /** Why the model ended the answer early. A message does not keep its finish reason. */
  incomplete?: "length" | "content-filter" | "other" | null;
  /** Set when a provider refuses a request. The chat's latest list is the one in force. */
  leftOut?: Array<{
    /** `images` are those in a call's result. `reasoning` is all of it, up to that message. */
    kind: "file" | "text" | "input" | "result" | "images" | "reasoning";
    messageId: string;
    /** The index of a file or a text in its message. */
    part?: number;
    filename?: string;
    toolCallId?: string;
  }>;
  /** The digits of calls' numbers past 2**53, which a page rounds, for the model's next turn. */
  largeNumbers?: Record<string, Array<string>>;
  /** Signs the results so far, at a pause for the browser. */
  receipt?: string;
  /** At a pause, the calls that have not ended, and whose output is only a placeholder. */
  waitingCalls?: Array<string>;
  /** Calls beside a pause that are no part of it, so the next request does not answer them. */
  settledCalls?: Array<string>;
};

/** The `data` of each `data-*` part. Add your own with `&`. */
export type AgentDataParts<TManifest = unknown> = {
  "agent-error": AgentErrorData;
  "agent-link": AgentLinkData;
  "agent-notice": AgentNoticeData;
  "agent-stage": AgentStageData;
  "agent-status": AgentStatusData;
  "agent-task": AgentTaskData;
  "approval-manifest": ApprovalManifestData<TManifest>;
  "approval-request": ApprovalRequestData;
  "attachment-delivery": AttachmentDeliveryData;
  "chat-changed": ChatChangedData;
  "input-request": InputRequestData;
  "interaction": InteractionData;
  "mcp-server-failed": McpServerFailedData;
  "render": RenderData;
  "subagent": SubagentData;
};

/** Why the turn failed. It comes directly before the `error` part. */
export type AgentErrorData = {
  code: string;
  errorText: string;
};

/** Something to open. The URL is the agent's word. */
export type AgentLinkData = {
  url: string;
  title?: string;
};

/** A passing remark, such as a retry. It is transient: read it in `onData`. */
export type AgentNoticeData = {
  kind: string;
  text: string;
};

/** The phase that the run is in, updated in place. */
export type AgentStageData = {
  name: string;
};

/** A line on what the agent is doing, updated in place. */
export type AgentStatusData = {
  text: string;
  /** From Agenta's runner, such as `environment_starting`. */
  phase?: string;
};

/** A piece of work, updated in place. */
export type AgentTaskData = {
  id: string;
  title: string;
  status: string;
};

/** What a gated call will do. It comes directly before the request. */
export type ApprovalManifestData<TManifest = unknown> = {
  toolCallId: string;
  approvalId: string;
  manifest: TManifest;
};

/** The approval request of version 5. With `approved`, the server has answered it. */
export type ApprovalRequestData = {
  approvalId: string;
  toolCallId: string;
  approved?: boolean;
  reason?: string;
};

/** What became of a file that the person attached. */
export type AttachmentDeliveryData = {
  attachmentId: string;
  outcome: string;
  reasonCode?: string;
  workingPath?: string;
};

/** Transient. The page lacks messages of this chat, and should load it again. */
export type ChatChangedData = Record<string, never>;

export type InputRequestData = unknown;

/** A request of a kind that the page and the agent agree on. */
export type InteractionData = {
  kind: string;
  payload: unknown;
};

/** An MCP server did not connect, and the turn went on without its tools. */
export type McpServerFailedData = {
  serverName?: string;
  reasonCode?: string;
  status?: number;
  message?: string;
  detail?: Record<string, unknown>;
};

/** A hint on how to draw a call. */
export type RenderData = {
  toolCallId: string;
  render: unknown;
};

/** One part of the work of the agent behind a call, updated in place. */
export type SubagentData = {
  /** A call of the message, or of another sub-agent. */
  toolCallId: string;
  name?: string;
  /** An ordinary message part. Long text is cut into several, which join without a gap. */
  part: unknown;
};

/** What `agentstream.manifest.build` returns. An agent may send a manifest of another shape. */
export type Manifest = {
  version: 1;
  files: Array<ManifestFile>;
  totalBytes: number;
  diffs: Array<ManifestDiff>;
  digest: string;
};

/** One file of a manifest, described by its size and digest. */
export type ManifestFile = {
  path: string;
  bytes: number;
  digest: string;
  executable: boolean;
};

/** One `Change` of a manifest, as a unified diff. */
export type ManifestDiff = {
  target: string;
  baseRevision: string | null;
  diff: string;
  /** `diff` is not the whole, exact patch. The counts and digests still are exact. */
  truncated: boolean;
  addedLines: number;
  removedLines: number;
  beforeDigest: string | null;
  afterDigest: string | null;
};
