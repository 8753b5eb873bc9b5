import { type FocusEvent, useLayoutEffect, useRef } from "react";

/** Moves the view and the focus to a card that begins to ask, and back to the composer. */
export function useAttention(isAnswering: boolean) {
  const scroller = useRef<HTMLDivElement>(null);
  const composer = useRef<HTMLTextAreaElement>(null);
  const lastCard = useRef<HTMLElement>(null);
  const lastFocused = useRef<Element>(null);

  // The scroller's origin is at the bottom.
  useLayoutEffect(() => void (isAnswering && scroller.current!.scrollTo(0, 0)), [isAnswering]);

  useLayoutEffect(() => {
    const card = scroller.current!.querySelector<HTMLElement>(".asking");
    const focused = document.activeElement;
    const isLost = focused === document.body && lastFocused.current?.isConnected === false;
    if (card && (card !== lastCard.current || isLost)) {
      card.scrollIntoView(); // A tall card is read from its top.
      const isTyping = focused instanceof HTMLTextAreaElement && focused.value !== "";
      if (!isTyping) card.focus({ preventScroll: true });
    } else if (isLost && !matchMedia("(pointer: coarse)").matches) {
      composer.current!.focus(); // On a phone, its keyboard would cover the answer.
    }
    lastCard.current = card;
  });

  const onFocus = (event: FocusEvent) => void (lastFocused.current = event.target);
  return { scroller, composer, onFocus };
}
