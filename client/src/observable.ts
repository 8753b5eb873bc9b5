/** A state that is replaced and never changed in place, as `useSyncExternalStore` wants it. */
export class Observable<State> {
  private readonly listeners = new Set<() => void>();

  constructor(protected state: State) {}

  getState = () => this.state;

  subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  protected update(change: Partial<State>) {
    this.state = { ...this.state, ...change };
    for (const listener of this.listeners) listener();
  }
}
