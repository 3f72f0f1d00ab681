/** Users' text as SVG's, whatever is in it. */
export const escaped = (text: string): string =>
  text.replace(/[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, ' ').replace(/[<>&"]/g, (character) => `&#${character.charCodeAt(0)};`);
