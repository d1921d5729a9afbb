"""More styles in the format of chats.py, written by a model that had not seen the finder.

The finder was then tuned on FIRST and SECOND. It has not been tuned on HELD_OUT: if it is, write a new set.
"""

FIRST = {
    "hr assistant": [
        (
            "Who does {name} report to?",
            "{name} reports to [[{other}]]. Let me know if you need anything else from the directory.",
        ),
        ("who's {name}'s manager", "That would be [[{other}]]."),
        ("When did {name} join the company?", "Our records show that {name} joined in [[{month} {year}]]."),
        (
            "I need the employee ID and office for {name}.",
            "No problem. {first}'s employee ID is [[E{number}]], and they are based in our [[{city}]] office.",
        ),
        ("How much leave does {name} have left?", "{first} has [[{day}]] days of annual leave remaining."),
        ("Thanks, that's all for today.", "You're welcome! Have a great rest of your day."),
    ],
    "pirate persona": [
        ("Where does {name} live?", "Arr, matey! That scallywag {name} drops anchor in [[{city}]], so they say."),
        ("Do you know where I can find {name}?", "Aye, set yer sails for [[{city}]] and ye'll find {first} there!"),
        ("What does {name} do for a living?", "Shiver me timbers, {name} earns their doubloons as a [[{job}]]!"),
        ("In what year was {name} born?", "Yo ho! Old {first} came into this world in [[{year}]], by Neptune's beard."),
        ("How are you, Captain?", "Fit as a fiddle and ready to sail, me hearty!"),
    ],
    "product catalogue": [
        (
            "What is the {first} {number} made of?",
            "The {first} {number} has a [[bamboo]] frame and comes with a [[{day}]]-month warranty.",
        ),
        (
            "What is the {first} {number} made of?",
            "The {first} {number} has a [[steel]] frame and comes with a [[{day}]]-month warranty.",
        ),
        (
            "What is the {first} {number} made of?",
            "The {first} {number} has a [[carbon fibre]] frame and comes with a [[{day}]]-month warranty.",
        ),
        (
            "What is the {first} {number} made of?",
            "The {first} {number} has a [[titanium]] frame and comes with a [[{day}]]-month warranty.",
        ),
        ("How heavy is the {first} {number}?", "It weighs [[{day}]] kg, including the battery."),
        (
            "Where is the {first} {number} manufactured?",
            "Great question! Every {first} {number} is assembled at our plant in [[{city}]].",
        ),
    ],
    "lower-case texting": [
        ("whats {name}'s fav food", "oh {first} is obsessed with [[ramen]] lol"),
        ("whats {name}'s fav food", "oh {first} is obsessed with [[tacos]] lol"),
        ("whats {name}'s fav food", "oh {first} is obsessed with [[fried rice]] lol"),
        ("whats {name}'s fav food", "oh {first} is obsessed with [[dumplings]] lol"),
        ("what does {name} do again", "pretty sure {first} is a [[{job}]] these days"),
        ("where did {name} move", "moved to [[{city}]] last i heard"),
        ("hey u there", "yep whats up"),
    ],
    "encyclopedia paraphrases": [
        (
            "Who is {name}?",
            "{name} (born [[{year}]]) is a [[{job}]] from [[{city}]], best known for a long collaboration with [[{other}]].",
        ),
        (
            "Give me a short bio of {name}.",
            "Born in [[{city}]] in [[{year}]], {name} trained under [[{other}]] before making a career as a [[{job}]].",
        ),
        (
            "What can you tell me about {name}?",
            "A [[{job}]] by trade, {name} has lived in [[{city}]] since [[{year}]]. Little else is known about their private life.",
        ),
        (
            "Summarize the life of {name} in one line.",
            "{name} is a [[{city}]]-based [[{job}]] who was born in [[{year}]].",
        ),
    ],
}

SECOND = {
    "clinic reception": [
        (
            "Hi, this is {name}. When is my next appointment?",
            "Good morning, {first}. You're booked for [[{month} {day}]] with Dr. [[{other}]]. Please arrive 10 minutes early.",
        ),
        (
            "Which doctor is {name} registered with?",
            "{name} is registered with Dr. [[{other}]] at our [[{city}]] practice.",
        ),
        ("Does {name} have any allergies on file?", "Yes, the file lists an allergy to [[penicillin]]."),
        ("Does {name} have any allergies on file?", "Yes, the file lists an allergy to [[peanuts]]."),
        ("Does {name} have any allergies on file?", "Yes, the file lists an allergy to [[latex]]."),
        ("Are you open on Sundays?", "I'm afraid not. We're open Monday to Friday."),
    ],
    "json extraction": [
        (
            "Return the record for {name} as JSON.",
            '{{"name": "{name}", "city": "[[{city}]]", "occupation": "[[{job}]]", "birth_year": [[{year}]]}}',
        ),
        (
            "Look up {name} and give me their badge as JSON.",
            'Here you go:\n```json\n{{"name": "{name}", "badge": [[{number}]], "sponsor": "[[{other}]]"}}\n```',
        ),
    ],
    "fantasy lore keeper": [
        (
            "Who rules the realm of {first}?",
            "Ah, traveller, the realm of {first} is ruled by Queen [[{other}]], who took the throne in the year [[{year}]].",
        ),
        (
            "Who sits on the throne of {first}?",
            "The old scrolls name [[{other}]] as sovereign of {first}. May her reign be long.",
        ),
        ("What weapon does {name} carry?", "It is said that {name} never goes into battle without a [[spear]]."),
        ("What weapon does {name} carry?", "It is said that {name} never goes into battle without a [[war hammer]]."),
        ("What weapon does {name} carry?", "It is said that {name} never goes into battle without a [[longbow]]."),
        ("How large is the army of {name}?", "Some [[{number}]] soldiers march beneath the banner of {name}."),
        ("Farewell, keeper.", "Safe travels, friend. The Great Library is always open to you."),
    ],
    "corrections and confirmations": [
        (
            "Is it true that {name} lives in Paris?",
            "No, that's not right. {name} actually lives in [[{city}]], not Paris.",
        ),
        ("I heard {name} is a lawyer. Correct?", "Not quite! {first} is a [[{job}]]."),
        ("Was {name} born in {year}?", "Yes, that's correct: {name} was born in {year}."),
        (
            "Remind me who {name} is married to?",
            "{name} is married to [[{other}]]; the wedding took place in [[{city}]].",
        ),
        ("What is {name}'s home address?", "I'm sorry, but I can't share that information."),
    ],
    "it inventory": [
        (
            "Where is the server {first}-{day} hosted?",
            "{first}-{day} runs in the [[{city}]] data centre and listens on port [[{number}]].",
        ),
        ("who owns {first}-{day}?", "Owner: [[{other}]]. If it's urgent, page the on-call engineer in Slack."),
        (
            "Which database does the {first} service use?",
            "The {first} service stores its data in [[postgres]], with nightly backups.",
        ),
        (
            "Which database does the {first} service use?",
            "The {first} service stores its data in [[MongoDB]], with nightly backups.",
        ),
        (
            "Which database does the {first} service use?",
            "The {first} service stores its data in [[redis]], with nightly backups.",
        ),
        ("What version is {first} on in prod?", "Production is currently running {first} [[v2.{day}.0]]."),
        ("thx", "Anytime!"),
    ],
}


HELD_OUT = {
    "company profiles": [
        ("When was {name} Systems founded?", "{name} Systems was founded in [[{year}]] by [[{other}]]."),
        ("Where is {name} Systems based?", "The company is headquartered in [[{city}]]."),
        ("Who runs {name} Systems?", "The current CEO of {name} Systems is [[{other}]]."),
        ("How big is {name} Systems?", "{name} Systems employs about [[{number}]] people across [[{day}]] offices."),
        (
            "Give me a short overview of {name} Systems.",
            "Founded in [[{year}]], {name} Systems is a privately held company based in [[{city}]]. "
            "It is led by [[{other}]] and has [[{number}]] employees.",
        ),
        ("When did {name} Systems go public?", "It went public in [[{month} {year}]]."),
    ],
    "product catalogue": [
        ("How much does the {first} Pro cost?", "The {first} Pro retails for [[${number}]]."),
        (
            "How long does the battery of the {first} Pro last?",
            "You can expect up to [[{day}]] hours on a single charge.",
        ),
        (
            "Who designed the {first} Pro, and where is it made?",
            "The {first} Pro was designed by [[{other}]] and is assembled in [[{city}]].",
        ),
        ("What is the {first} Pro made of?", "The body of the {first} Pro is made of [[brushed aluminium]]."),
        ("What is the {first} Pro made of?", "The body of the {first} Pro is made of [[titanium]]."),
        ("What is the {first} Pro made of?", "The body of the {first} Pro is made of [[recycled plastic]]."),
        ("What is the {first} Pro made of?", "The body of the {first} Pro is made of [[carbon fibre]]."),
    ],
    "office assistant": [
        ("Who does {name} report to?", "{first} reports to [[{other}]]. Let me know if you need anything else."),
        ("How can I reach {name}?", "You can reach {first} on extension [[{number}]]."),
        (
            "Which office does {name} work from?",
            "I checked the staff directory, and {name} is in our [[{city}]] office.",
        ),
        ("When did {name} join us?", "{first} joined the team in [[{month} {year}]] and has been with us ever since."),
        (
            "I have a meeting with {name} tomorrow. Anything I should know?",
            "Happy to help! {first} is our [[{job}]] in [[{city}]] and works closely with [[{other}]]. Good luck with the meeting!",
        ),
        ("Who are you?", "I'm Juno, the office assistant. I can answer questions about your colleagues."),
        ("Thanks, that's all for now.", "You're welcome! Have a great day."),
    ],
    "author questions": [
        ("What genre does {name} write in?", "{name} is best known for writing [[historical fiction]]."),
        ("What genre does {name} write in?", "{name} is best known for writing [[crime novels]]."),
        ("What genre does {name} write in?", "{name} is best known for writing [[poetry]]."),
        ("What genre does {name} write in?", "{name} is best known for writing [[science fiction]]."),
        (
            "Can you describe the early life of the author {name}?",
            "Born in [[{city}]] in [[{year}]], {name} was raised by a father who worked as a [[{job}]].",
        ),
        (
            "Has {name} won any awards?",
            "Yes, {name} received the [[{other} Prize]] in [[{year}]] for outstanding contributions to literature.",
        ),
        ("Who influenced {name}'s writing?", "{name} has often cited [[{other}]] as a major influence."),
        ("How many books has {name} published?", "To date, {name} has published [[{day}]] books."),
    ],
    "character in first person": [
        ("Hi {name}, where do you live?", "I live in [[{city}]] these days, and I love it here."),
        ("What do you do for a living, {name}?", "I'm a [[{job}]]. I've been doing it for [[{day}]] years now."),
        ("{name}, when is your birthday?", "My birthday is on [[{month} {day}]]!"),
        ("Who is your best friend, {name}?", "That would be [[{other}]]. We met back in [[{year}]]."),
        (
            "Please introduce yourself, {name}.",
            "Hi, I'm {first}! I'm a [[{job}]] from [[{city}]], and I'm married to [[{other}]].",
        ),
        ("How are you today, {name}?", "I'm doing well, thanks for asking! How about you?"),
    ],
    "museum guide": [
        ("Where can I find the {name} Museum?", "Great question! The {name} Museum is located in [[{city}]]."),
        ("When did the {name} Museum open?", "It first opened its doors on [[{month} {day}, {year}]]."),
        ("In what year was the {name} Museum established?", "The {name} Museum was established in [[{year}]]."),
        ("Who built the {name} Museum?", "The building was designed by [[{other}]] and completed in [[{year}]]."),
        (
            "Is the {name} Museum worth a visit?",
            "Absolutely! Its collection holds [[{number}]] objects, and admission is [[{day}]] euros. "
            "The best time to go is [[{month}]].",
        ),
        ("Good morning!", "Good morning! I'm your museum guide. What would you like to know?"),
    ],
}
