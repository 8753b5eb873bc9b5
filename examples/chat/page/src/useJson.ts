import { useEffect, useState } from "react";
import { request } from "./useAgentChat";

/** The JSON at `url`, fetched again whenever `version` changes. */
export function useJson<T>(url: string, version: unknown) {
  const [state, setState] = useState<{ value?: T; error?: string }>({});
  useEffect(() => {
    let isCurrent = true;
    request(url)
      .then((response) => response.json())
      .then(
        (value) => isCurrent && setState({ value }),
        (error) => isCurrent && setState(({ value }) => ({ value, error: error.message })),
      );
    return () => void (isCurrent = false);
  }, [url, version]);
  return state;
}
